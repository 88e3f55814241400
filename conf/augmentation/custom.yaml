# A function from one image (channels, height, width; 0 to 1) to another, or such a class.
_target_: ???
