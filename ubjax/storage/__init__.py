"""The stored formats, and the migrations between their versions."""
