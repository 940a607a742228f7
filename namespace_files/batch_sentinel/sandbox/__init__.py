"""Batch providers and Slack on loopback, for the demo and for tests.

The sandbox is the product's independent counterpart, so it shares no code with the providers or the rules.
"""

from batch_sentinel.sandbox.account import Account
from batch_sentinel.sandbox.batch import Batch
from batch_sentinel.sandbox.faults import Fault
from batch_sentinel.sandbox.receiver import Receiver
from batch_sentinel.sandbox.sandbox import Sandbox
from batch_sentinel.sandbox.script import Script

__all__ = ["Account", "Batch", "Fault", "Receiver", "Sandbox", "Script"]
