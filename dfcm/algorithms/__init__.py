"""The methods, written once against the engine: plain values in, frozen results out."""
