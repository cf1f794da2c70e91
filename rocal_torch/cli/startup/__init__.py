"""The folder that `rocal-torch run` puts on PYTHONPATH. Python imports its module at startup.

May import nothing else.
"""
