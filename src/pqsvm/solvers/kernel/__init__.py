"""The standard kernel machine, solved in its dual."""
