"""What runs inside the sandbox. The build copies it there, and the host never imports it.

Nothing here is trusted: a block can change all of it, so the host enforces every limit.
"""
