"""Where the flows, contracts and default settings that come with the package are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# A wheel and an exported copy carry them inside the package. A clone has them at its root.
ROOT = PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parents[1]
FLOWS = ROOT / "flows"
CONTRACTS = ROOT / "contracts"
SETTINGS = ROOT / "namespace_files" / "batch-sentinel.yaml"
