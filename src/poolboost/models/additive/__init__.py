"""The default model: effects found by their evidence, and trees where held-out tests agree."""
