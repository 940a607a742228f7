from pathlib import Path

from batch_sentinel import shipped


def test_the_commands_work_outside_the_clone(wheel, live_world):
    batch = live_world.openai.add()
    assert wheel("demo")["report"]["status"] == "CRITICAL"
    assert wheel("check", **live_world.secrets)["status"] == "HEALTHY"
    assert wheel("verify", batch.id, **live_world.secrets)["verdict"] == "VERIFIED"


def test_the_wheel_exports_every_flow_and_the_shipped_settings(wheel):
    wheel("export", "out")
    assert {path.name for path in Path("out/flows").iterdir()} == {path.name for path in shipped.FLOWS.iterdir()}
    assert Path("out/namespace_files/batch-sentinel.yaml").read_text() == shipped.SETTINGS.read_text()
