"""The stored and published formats. They are promises, so they share no type with the model."""
