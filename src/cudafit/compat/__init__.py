"""Whether two things go together. Each question has one function here, which every rule uses."""
