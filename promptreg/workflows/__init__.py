"""The public functions. Each composes the engine's stages and builds its result at the boundary."""
