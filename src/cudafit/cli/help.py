"""Lays a command's options out under headings, so that its own few stand apart."""

import click


class MachineOption(click.Option):
    heading = "To describe another machine"


class OutputOption(click.Option):
    heading = "Output"


class WithHeadings(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows: dict[str, list[tuple[str, str]]] = {"Options": []}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
                rows.setdefault(getattr(option, "heading", "Options"), []).append(row)
        for heading, own in rows.items():
            with formatter.section(heading):
                formatter.write_dl(own)
