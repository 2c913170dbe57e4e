"""The first fix for frequent errors of language, image, video and speech stacks."""

import pytest

import cudafit

WINDOWS = 'File "C:\\ComfyUI\\python_embeded\\Lib\\site-packages\\sageattention\\core.py", line 9\n'
CUDNN_8 = "Could not locate cudnn_ops_infer64_8.dll. Please make sure it is in your library path!"
EDITED_KERNEL = "TypeError: JITCallable._set_src() takes 1 positional argument but 2 were given"
NEEDED = "is required for a normal functioning of this module"
NOT_A_CONTAINER = "TypeError: argument of type 'bool' is not iterable"
WHISPER_WITHOUT_FFMPEG = r"""Traceback (most recent call last):
  File "C:\Python311\Lib\site-packages\whisper\audio.py", line 58, in load_audio
    out = run(cmd, capture_output=True, check=True).stdout
  File "C:\Python311\Lib\subprocess.py", line 1538, in _execute_child
    hp, ht, pid, tid = _winapi.CreateProcess(executable, args,
FileNotFoundError: [WinError 2] The system cannot find the file specified"""


def unexpected(function, argument):
    return f"TypeError: {function}() got an unexpected keyword argument '{argument}'"


def no_tokenizer(name):
    return f"ValueError: Tokenizer class {name} does not exist or is not currently imported."


CASES = [
    ("KeyError: 'qwen2'", "--upgrade transformers"),
    (no_tokenizer("TokenizersBackend"), "transformers>=5"),
    (no_tokenizer("ChatGLMTokenizer"), "trust_remote_code=True"),
    (f"ImportError: transformers>=4.41.2,<=4.46.1 {NEEDED}", "transformers>=4.41.2,<=4.46.1"),
    (f"ImportError: tokenizers>=0.11.1,!=0.11.3,<0.14 {NEEDED}", "tokenizers>=0.11.1,<0.14"),
    ("AttributeError: 'PhiConfig' object has no attribute 'pad_token_id'", ">=4.57,<5"),
    ("AttributeError: 'Florence2Model' object has no attribute '_supports_sdpa'", "==4.53.3"),
    (unexpected("CLIPTextModel.__init__", "offload_state_dict"), "diffusers>=0.35.2"),
    ("TypeError: DPOTrainer.log() takes 2 positional arguments but 3 were given", "==4.45.2"),
    (f"import gradio\n{NOT_A_CONTAINER}", "pydantic==2.10.6"),
    (NOT_A_CONTAINER, "correct what follows"),
    ("rv = self._mapping[key]\n  ~~~~^^^^\nTypeError: unhashable type: 'dict'", "starlette<1"),
    (unexpected("Audio.__init__", "source"), "gradio==3.50.2"),
    (unexpected("ChatInterface.__init__", "undo_btn"), "gradio==4.44.1"),
    (unexpected("Textbox.__init__", "show_copy_button"), "gradio>=5,<6"),
    ("No module named 'pkg_resources'\nRuntimeError: Couldn't install clip.", "-build-isolation"),
    (f"{WINDOWS}ImportError: DLL load failed while importing _fused", "SageAttention/releases"),
    ("ModuleNotFoundError: No module named 'nunchaku.lora'", "nunchaku/releases"),
    (f"jitted_fn.src = new_src\n{EDITED_KERNEL}", "XFORMERS_FORCE_DISABLE_TRITON"),
    (EDITED_KERNEL, "openai-whisper>=20250625"),
    ("RuntimeError: cuBLAS failed with status CUBLAS_STATUS_NOT_SUPPORTED", "float16"),
    ("With FasterWhisper on my RTX 5070 Ti, no text appears.", "--compute_type float16"),
    (f"import whisperx\n{CUDNN_8}", "--upgrade whisperx"),
    (f"import faster_whisper\n{CUDNN_8}", "ctranslate2>=4.6.3"),
    (CUDNN_8, "nvidia-cudnn"),
    (WHISPER_WITHOUT_FFMPEG, "winget install Gyan.FFmpeg"),
    ("/tmp/tmpab12/main.c:4:23: fatal error: stdatomic.h: No such file or directory", "gcc=11"),
]


@pytest.mark.parametrize(("text", "wanted"), CASES, ids=[wanted for _, wanted in CASES])
def test_the_first_fix_is_the_one_that_is_known_to_work(text, wanted):
    fix = cudafit.explain(text=text).to_dict()["findings"][0]["fixes"][0]
    assert wanted in " ".join([fix["summary"], *fix["commands"]])


def test_another_exit_status_of_ollama_is_not_blamed_on_the_driver():
    text = "Error: llama runner process has terminated: exit status 2"
    assert not cudafit.explain(text=text).to_dict()["findings"]
