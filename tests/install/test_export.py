"""What belongs to whom, on a folder. `deploy` follows the same plan."""

import json
import re
import shutil
import subprocess
import time
from pathlib import Path
from unittest.mock import Mock

import pytest
import yaml

from batch_sentinel import shipped
from batch_sentinel.errors import UsageError
from batch_sentinel.install import bundle
from batch_sentinel.install.folder import Folder
from batch_sentinel.install.plan import carry_out, plan

OUT = Path("out")
FILES = OUT / "namespace_files"
LOCAL, THERE = Path("batch-sentinel.yaml"), FILES / "batch-sentinel.yaml"
SENTINEL, VERIFY, ESCALATE = (OUT / f"flows/batch-{name}.yaml" for name in ("job-sentinel", "verify", "escalate"))
SETTINGS = "version: 1\naccounts:\n  main: {provider: openai, secret: MAIN_KEY, base_url: 'http://127.0.0.1:9'}\n"
DAY = 86_400


@pytest.fixture
def export(command):
    def run(*arguments, status=0):
        before = contents()
        done = command("export", OUT, "--json", *arguments)
        assert done.status == status, done.err
        assert not status or contents() == before
        return done.json

    return run


def contents():
    return {path: path.read_bytes() for path in OUT.rglob("*") if path.is_file()}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def contract(folder, name, extends="openai.batch.results_usable"):
    path = folder / f"batch-sentinel-contracts/{name}.yaml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"id: {name}\nversion: 1.0.0\npublisher: team\nproves: Our own.\nextends: {extends}\n")
    return path


def code_folders():
    return {path.parent.name for path in FILES.glob("batch-sentinel/*/__main__.py")}


def test_a_dry_run_names_the_changes_and_a_second_run_has_none(export):
    planned = export("--dry-run")["changes"]
    assert not OUT.exists()
    assert export()["changes"] == planned
    assert plan(Folder(OUT, "company.team", "2.0.0"), None, time.time()).changes == []


def test_files_come_before_flows_and_subflows_before_their_callers(export):
    changes = export()["changes"]
    kinds, names = [change["kind"] for change in changes], [change["name"] for change in changes]
    assert kinds == sorted(kinds, key=lambda kind: kind == "flow")
    calls = [
        (path.stem, called)
        for path in OUT.glob("flows/*")
        for called in re.findall(r"flowId: ([\w-]+)", path.read_text())
    ]
    assert calls
    assert all(names.index(called) < names.index(caller) for caller, called in calls)


def test_an_upgrade_leaves_what_is_the_users(export, release):
    export()
    ESCALATE.write_text("id: batch-escalate\nnamespace: company.team\ntasks: []\n")
    THERE.write_text(SETTINGS + "schedule: '5 * * * *'\n")
    (OUT / "flows/etl.yaml").write_text("id: etl\n")
    theirs = {path: path.read_bytes() for path in (ESCALATE, THERE, contract(FILES, "ours"), OUT / "flows/etl.yaml")}
    release("next")
    done = export()
    assert theirs.items() <= contents().items()
    assert (done["schedule"], done["secrets"]) == ("5 * * * *", ["SECRET_MAIN_KEY"])
    assert "# Release next" in VERIFY.read_text()


def test_local_settings_replace_those_that_we_put_there(export):
    export()
    for text in (SETTINGS, SETTINGS + "stall_hours: 3\n"):
        LOCAL.write_text(text)
        old, done = THERE.read_text(), export()
        copy, update = done["changes"]
        assert update == {"action": "update", "kind": "file", "name": LOCAL.name}
        assert ((FILES / copy["name"]).read_text(), THERE.read_text()) == (old, text)
    assert done["notes"][0].endswith("| +stall_hours: 3")


@pytest.mark.parametrize("kind", ["settings", "contract"])
def test_a_stale_copy_does_not_undo_a_later_upload(export, kind):
    LOCAL.write_text(SETTINGS)
    path = LOCAL if kind == "settings" else contract(Path(), "ours")
    versions = [path.read_text() + f"# Version {number}\n" for number in range(3)]
    for text in versions:
        path.write_text(text)
        export()
    path.write_text(versions[0])
    error = export(status=64)["error"]
    assert "is an earlier version" in error
    assert "| -# Version 2\n| +# Version 0" in error
    export("--overwrite")
    assert (FILES / path).read_text() == versions[0]
    assert {copy.read_text() for copy in FILES.glob("batch-sentinel/replaced/*")} == set(versions)
    assert export()["changes"] == []
    path.write_text(versions[2])
    assert "is an earlier version" in export(status=64)["error"]


@pytest.mark.parametrize(("broken", "fix"), [(b"accounts: [", "add --overwrite"), (b"\xff", "encoding UTF-8")])
def test_overwrite_repairs_settings_that_were_broken_there(export, broken, fix):
    LOCAL.write_text(SETTINGS)
    export()
    THERE.write_bytes(broken)
    assert fix in export(status=64)["error"]
    export("--overwrite")
    (copy,) = FILES.glob("batch-sentinel/replaced/*")
    assert (copy.read_bytes(), THERE.read_text()) == (broken, SETTINGS)


def test_a_stop_shows_all_that_overwrite_would_replace(export):
    LOCAL.write_text(SETTINGS)
    export()
    THERE.write_text(SETTINGS + "stall_hours: 3\n")
    edit(VERIFY, "PT24H", "PT50H")
    assert "| -stall_hours: 3" in export(status=64)["error"]


def test_a_contract_is_not_doubled_by_another_ending_and_not_left_behind_in_silence(export):
    LOCAL.write_text(SETTINGS)
    path = contract(Path(), "ours")
    export()
    edit(renamed := path.rename(path.with_suffix(".yml")), "Our own", "Changed")
    export()
    assert [there.read_text() for there in (FILES / path.parent).iterdir()] == [renamed.read_text()]
    renamed.unlink()
    assert export()["notes"] == [
        f"{path} is not among your local files, but is still in effect. To remove it, delete it in out."
    ]


def test_settings_edited_only_there_stay_and_on_both_sides_stop_the_run(export):
    LOCAL.write_text(SETTINGS)
    export()
    THERE.write_text(SETTINGS + "stall_hours: 3\n")
    (note,) = export()["notes"]
    assert "Your local batch-sentinel.yaml (+) is out of date" in note
    assert "| -stall_hours: 3\nCopy the edit into your local file." in note
    LOCAL.write_text(SETTINGS + "stall_hours: 5\n")
    assert "| -stall_hours: 3\n| +stall_hours: 5" in export(status=64)["error"]
    export("--overwrite")
    (copy,) = FILES.glob("batch-sentinel/replaced/*")
    assert (copy.read_text(), THERE.read_text()) == (SETTINGS + "stall_hours: 3\n", LOCAL.read_text())


def test_a_run_without_local_settings_does_not_adopt_an_edit(export):
    export()
    THERE.write_text(SETTINGS)
    export()
    LOCAL.write_text(SETTINGS + "stall_hours: 5\n")
    assert "was edited" in export(status=64)["error"]


def test_contracts_from_both_sides_are_checked_together(export):
    export()
    there = contract(FILES, "base")
    contract(Path(), "strict", extends="base")
    assert [change["name"] for change in export()["changes"]] == ["batch-sentinel-contracts/strict.yaml"]
    edit(there, "results_usable", "nothing")
    assert export(status=64)["error"].startswith("out: batch-sentinel-contracts/base.yaml:5: extends")


@pytest.mark.parametrize("enabled", ["", "    disabled: false\n"])
def test_a_schedule_enabled_by_hand_stops_an_upgrade_until_it_is_in_the_settings(export, release, enabled):
    export()
    edit(SENTINEL, "    disabled: true\n", enabled)
    release("next")
    error = export(status=64)["error"]
    assert "| +    disabled: true" in error
    assert "Put the cron expression into batch-sentinel.yaml" in error
    LOCAL.write_text(SETTINGS + "schedule: 10 * * * *\n")
    export()
    assert "disabled" not in yaml.safe_load(SENTINEL.read_text())["triggers"][0]


@pytest.mark.parametrize(
    ("old", "new"),
    [("PT24H", "PT50H"), ("\ntasks:", "\n# \x1b[2Jmine\ntasks:"), (r"(?<=code: batch-sentinel/)\w+", "0" * 12)],
    ids=["a value", "a comment", "pinned code"],
)
def test_an_edited_flow_is_replaced_only_on_request_and_then_kept(export, old, new):
    export()
    original = VERIFY.read_text()
    VERIFY.write_text(edited := re.sub(old, new, original))
    error = export(status=64)["error"]
    assert "The flow batch-verify was edited" in error
    assert "\x1b" not in error
    export("--overwrite")
    (copy,) = FILES.glob("batch-sentinel/replaced/*")
    assert (copy.read_text(), VERIFY.read_text()) == (edited, original)


def test_an_edit_that_the_new_release_has_too_is_no_conflict(export, release):
    export()
    VERIFY.write_text(VERIFY.read_text() + "# Release next\n")
    release("next")
    assert {"action": "update", "kind": "flow", "name": "batch-verify"} in export()["changes"]


def test_a_checkout_with_other_line_endings_is_no_edit(export, release):
    LOCAL.write_text(SETTINGS)
    export()
    for path, content in contents().items():
        path.write_bytes(content.replace(b"\n", b"\r\n"))
    assert export()["changes"] == []
    release("next")
    LOCAL.write_text(SETTINGS + "stall_hours: 5\n")
    assert export()["changes"]


def test_a_disabled_flow_is_upgraded_and_stays_disabled(export, release):
    LOCAL.write_text(SETTINGS + "schedule: '@hourly'\n")
    export()
    edit(SENTINEL, "\nconcurrency:", "\ndisabled: true\nconcurrency:")
    assert export()["changes"] == []
    release("next")
    assert export()["schedule"] is None
    assert "# Release next" in SENTINEL.read_text()
    assert yaml.safe_load(SENTINEL.read_text())["disabled"] is True
    assert export()["changes"] == []


@pytest.mark.parametrize("path", [VERIFY, ESCALATE, OUT / "flows/teamb/x.yml"], ids=str)
def test_someone_elses_flow_is_never_replaced(export, path):
    path.parent.mkdir(parents=True)
    name = ESCALATE.stem if path == ESCALATE else VERIFY.stem
    path.write_text(f"id: {name}\nnamespace: company.team\ndescription: Has a dedup_key.\n")
    assert f"The name {name} is taken" in export("--overwrite", status=64)["error"]


def test_another_namespace_would_strand_the_users_flow(export):
    export("--namespace", "data.llm")
    assert "has the namespace data.llm" in export("--namespace", "company.team", status=64)["error"]


def test_a_folder_remembers_its_namespace_and_version(export):
    def chosen(done):
        return done["namespace"], done["kestra_version"], bool(done["changes"])

    assert chosen(export("--dry-run")) == ("company.team", "2.0.0", True)
    export("--namespace", "data.llm", "--kestra-version", "1.3.25")
    assert chosen(export()) == ("data.llm", "1.3.25", False)
    export("--kestra-version", "2.0.4")
    assert chosen(export()) == ("data.llm", "2.0.4", False)


def test_flows_are_known_by_id_and_namespace_whatever_their_files_are_called(export, release):
    (OUT / "flows/teamb").mkdir(parents=True)
    VERIFY.write_text("id: etl\nnamespace: company.team\n")
    (other := OUT / "flows/teamb/batch-verify.yml").write_text("id: batch-verify\nnamespace: team.b\n")
    export()
    edit(escalate := ESCALATE.rename(OUT / "flows/company.team.batch-escalate.yml"), "PT1M", "PT2M")
    sentinel = SENTINEL.rename(OUT / "flows/hourly.yaml")
    before, theirs = set(OUT.glob("flows/*")), {path: path.read_bytes() for path in (VERIFY, other, escalate)}
    release("next")
    export()
    assert set(OUT.glob("flows/*")) == before
    assert theirs.items() <= contents().items()
    assert "# Release next" in sentinel.read_text()
    edit(other, "team.b", "company.team")
    assert f"{other} have the same id, batch-verify" in export("--overwrite", status=64)["error"]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("inputs:\n", "inputs:\n  - {id: team, type: STRING}\n", "requires team, so alerts would fail"),
        ("    required: false\n", "", "requires slack_payload"),
        ("id: severity", "id: level", "give it the inputs severity, dedup_key, message, slack_payload"),
        ("inputs:\n", "inputs:\n  - {id: loud, type: BOOL, defaults: false}\n", None),
    ],
)
def test_an_existing_escalate_flow_must_take_our_pages(export, old, new, complaint):
    ESCALATE.parent.mkdir(parents=True)
    shutil.copy(shipped.FLOWS / ESCALATE.name, ESCALATE)
    edit(ESCALATE, old, new)
    if complaint:
        assert complaint in export("--overwrite", status=64)["error"]
    else:
        assert ESCALATE.stem not in [change["name"] for change in export()["changes"]]


def test_an_older_release_goes_back_only_on_request(export, monkeypatch):
    monkeypatch.setattr(bundle, "RELEASE", "0.10.0")
    export()
    monkeypatch.setattr(bundle, "RELEASE", "0.9.0")
    assert "0.10.0 is installed in out, and this command is 0.9.0" in export(status=64)["error"]
    export("--overwrite")
    assert export()["changes"] == []


def test_a_trigger_disabled_by_hand_stays_off_once_the_schedule_leaves_the_settings(export):
    LOCAL.write_text(SETTINGS + "schedule: 5 * * * *\n")
    export()
    edit(SENTINEL, '"5 * * * *"\n', '"5 * * * *"\n    disabled: true\n')
    assert "remove `schedule` from batch-sentinel.yaml" in export(status=64)["error"]
    LOCAL.write_text(SETTINGS)
    assert export()["schedule"] is None


def test_git_ignores_none_of_our_files(export):
    subprocess.run(["git", "init", "--quiet"], check=True)
    Path(".gitignore").write_text("results/\n*.json\n*.txt\nbatch-sentinel*\n")
    FILES.mkdir(parents=True)
    (FILES / ".gitignore").write_text("private.csv")
    (FILES / "private.csv").touch()
    contract(Path(), "ours")
    export()
    ignored = subprocess.check_output(
        ["git", "ls-files", "--others", "--ignored", "--exclude-standard", OUT], text=True
    )
    assert ignored.split() == [str(FILES / "private.csv")]


def test_damaged_code_is_restored(export):
    export()
    before = contents()
    next(FILES.glob("batch-sentinel/*/__main__.py")).write_text("<<<<<<< HEAD")
    assert [(change["action"], change["kind"]) for change in export()["changes"]] == [("update", "code")]
    assert contents() == before


def test_an_interruption_says_to_run_it_again(command, monkeypatch):
    monkeypatch.setattr(Folder, "make", Mock(side_effect=KeyboardInterrupt))
    done = command("export", OUT)
    assert done.status == 130
    assert "Run the same command again" in done.err


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [(VERIFY, "Stamp 1:", "Stamp 2:"), (FILES / "batch-sentinel/installed.json", '"version": 1', '"version": 2')],
)
def test_a_later_format_is_not_guessed_at(export, path, old, new):
    export()
    edit(path, old, new)
    assert "later release" in export("--overwrite", status=64)["error"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [(("--namespace", "A b"), "is not a namespace"), (("--kestra-version", "1.2.9"), "is not supported")],
)
def test_a_wrong_call_writes_nothing(export, arguments, complaint):
    assert complaint in export(*arguments, status=64)["error"]


@pytest.mark.parametrize(("version", "signing"), [("1.3.25", []), ("2.0.0", ["SECRET_SIGNING"])])
def test_the_secrets_follow_the_settings_and_the_version(export, version, signing):
    LOCAL.write_text(SETTINGS.replace("}", ", webhook: {secret: SIGNING}}") + "heartbeat: {secret: BEAT}\n")
    wanted = ["SECRET_MAIN_KEY", "SECRET_BEAT", *signing, "SECRET_BATCH_SENTINEL_WEBHOOK_KEY"]
    assert export("--kestra-version", version)["secrets"] == wanted


def test_old_code_goes_after_a_month_even_in_a_fresh_checkout(export, release, monkeypatch):
    export()
    (old,) = code_folders()
    (mine := FILES / f"batch-sentinel/{old}/notes.txt").write_text("mine")
    release("next")
    export()
    shutil.copytree(OUT.rename("elsewhere"), OUT, copy_function=shutil.copyfile)
    now = time.time()
    for days, stays in ((10, True), (31, False)):
        monkeypatch.setattr(time, "time", lambda days=days: now + days * DAY)
        export()
        assert (old in code_folders()) is stays
    assert list(mine.parent.iterdir()) == [mine]
    assert json.loads((FILES / "batch-sentinel/installed.json").read_text())["old_code"] == {}


def test_code_that_a_flow_of_the_user_names_stays(export, release, monkeypatch):
    export()
    edit(shutil.copy(VERIFY, OUT / "flows/my-verify.yaml"), "id: batch-verify\n", "id: my-verify\n")
    release("next")
    export()
    later = time.time() + 400 * DAY
    monkeypatch.setattr(time, "time", lambda: later)
    export()
    assert len(code_folders()) == 2


def test_a_rollback_that_was_cut_off_starts_the_wait_afresh(export, release):
    folder = Folder(OUT, "company.team", "2.0.0")
    for name in ("one", "two"):
        release(name)
        carry_out(plan(folder, None, 0).changes, folder)
    release("one")
    carry_out(plan(folder, None, 100 * DAY).changes[:-1], folder)
    release("two")
    for _ in range(2):
        carry_out(plan(folder, None, 101 * DAY).changes, folder)
    assert len(code_folders()) == 2


def test_an_upgrade_cut_off_at_any_step_works_and_can_be_finished(export, release):
    LOCAL.write_text(SETTINGS)
    export()
    release("next")
    LOCAL.write_text(SETTINGS + "schedule: '@hourly'\n")
    contract(Path(), "ours")
    folder = Folder(OUT, "company.team", "2.0.0")
    changes = plan(folder, None, 0).changes
    code = {change.name for change in changes if re.match(r"batch-sentinel/\w{12}/", change.name)}
    for done, change in enumerate(changes, 1):
        carry_out([change], folder)
        if any(min(code)[:27] in flow.text for flow in folder.flows().values()):
            assert code <= folder.paths()
        if done == 1 or change.name not in code:
            assert plan(folder, None, 0).changes[:-1] == changes[done:-1]


def test_an_edit_made_while_installing_is_not_overwritten(export, release):
    export()
    release("next")
    folder = Folder(OUT, "company.team", "2.0.0")
    changes = plan(folder, None, 0).changes
    edit(VERIFY, "PT24H", "PT50H")
    with pytest.raises(UsageError, match=r"update the flow batch-verify\. Someone changed it"):
        carry_out(changes, folder)
    assert "PT50H" in VERIFY.read_text()
