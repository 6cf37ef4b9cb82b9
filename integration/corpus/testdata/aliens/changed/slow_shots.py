"""Plays pygame's Aliens with shots that fly a little slower."""
import runpy

game = runpy.run_path("/usr/share/doc/python-pygame-doc/examples/aliens.py")
game["Shot"].speed += 2
game["main"]()
