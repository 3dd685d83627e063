"""Whether a library is sound: its chromosomes, sex, fragment sizes, complexity and likeness to the others."""
