"""The trend and the controls. They are offsets to the cycle, and are estimated again after it."""
