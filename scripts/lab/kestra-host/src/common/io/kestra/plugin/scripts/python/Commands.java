package io.kestra.plugin.scripts.python;

import io.kestra.core.models.property.Property;
import io.kestra.core.models.tasks.RunnableTask;
import io.kestra.core.runners.RunContext;
import io.kestra.plugin.core.runner.Process;
import io.kestra.plugin.scripts.exec.AbstractExecScript;
import io.kestra.plugin.scripts.exec.scripts.models.ScriptOutput;
import io.micronaut.core.annotation.Introspected;
import java.util.List;

/**
 * Stands in for the Python plugin's task. Files, env, the process and the output protocol are Kestra's own code.
 * It installs nothing: `python` on the engine's PATH must already have the dependencies.
 */
@Introspected
public class Commands extends AbstractExecScript implements RunnableTask<ScriptOutput> {
    public Property<List<String>> commands;
    public Property<List<String>> dependencies;
    public Property<Boolean> dependencyCacheEnabled;
    public Property<String> containerImage;
    public Property<String> packageManager;
    public Property<String> pythonVersion;

    @Override
    public Property<String> getContainerImage() {
        return containerImage;
    }

    @Override
    public ScriptOutput run(RunContext context) throws Exception {
        var job = commands(context).withTaskRunner(Process.instance());
        return job.withCommands(commands).withInterpreter(interpreter).withBeforeCommands(beforeCommands).withBeforeCommandsWithOptions(true).run();
    }
}
