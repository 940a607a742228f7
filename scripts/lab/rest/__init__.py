"""Kestra's REST API, as far as a deployment needs it, in front of the embedded engine.

Kestra does not publish its web server as a module, so this stands in for it. It follows exchanges recorded with a 1.3
server, with the ways in which that API loses work. What differs on 2.x follows Kestra's migration guide and client.
"""

from lab.rest.server import Call, KestraApi

__all__ = ["Call", "KestraApi"]
