"""Tells people from programs that pose as browsers, by what each client does."""
