from batch_sentinel.sandbox import Script


def test_the_worker_signs_in_with_a_json_secret_or_as_itself_but_never_as_itself_for_a_missing_secret(kestra):
    world = kestra.world
    aws, gcp = world.account("bedrock", secret="", identity=True), world.account("vertex")
    keyless = world.account("bedrock", "keyless", secret="MISSING")
    clean, partly_failed = aws.add(), gcp.add(Script(failed=2))
    runs = kestra.ended(
        kestra.start("batch-verify", batch_id=aws.arn_of(clean.id)),
        kestra.start("batch-verify", batch_id=gcp.name_of(partly_failed.id), account="vertex"),
    )
    assert ([run.outputs["verdict"] for run in runs], keyless.calls) == (["VERIFIED", "FAILED"], [])
    shown = repr([(run.tasks, run.outputs, kestra.engine.logs(run.id)) for run in runs])
    assert [each for each in (*gcp.issuer.issued, "PRIVATE KEY", "sk-sandbox") if each in shown] == []
