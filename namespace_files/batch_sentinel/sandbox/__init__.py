"""Batch providers, Slack, PagerDuty and Teams on loopback, for the demo and for tests.

The sandbox is the product's independent counterpart, so it shares no code with the providers or the rules.
"""

from .account import Account
from .batch import Batch
from .receiver import Receiver
from .sandbox import Sandbox
from .script import Fault, Script

__all__ = ["Account", "Batch", "Fault", "Receiver", "Sandbox", "Script"]
