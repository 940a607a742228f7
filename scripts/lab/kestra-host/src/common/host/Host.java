package host;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.kestra.core.http.HttpRequest;
import io.kestra.core.models.Label;
import io.kestra.core.models.QueryFilter;
import io.kestra.core.models.executions.Execution;
import io.kestra.core.models.executions.ExecutionKilled;
import io.kestra.core.models.executions.ExecutionKilledExecution;
import io.kestra.core.models.flows.FlowSource;
import io.kestra.core.models.flows.FlowWithSource;
import io.kestra.core.models.flows.GenericFlow;
import io.kestra.core.repositories.ExecutionRepositoryInterface;
import io.kestra.core.repositories.FlowRepositoryInterface;
import io.kestra.core.repositories.MetricRepositoryInterface;
import io.kestra.core.runners.FlowMetaStoreInterface;
import io.kestra.core.serializers.JacksonMapper;
import io.kestra.core.services.FlowService;
import io.kestra.core.services.KVStoreService;
import io.kestra.core.storages.Namespace;
import io.kestra.core.storages.NamespaceFactory;
import io.kestra.core.storages.StorageInterface;
import io.kestra.core.storages.kv.KVMetadata;
import io.kestra.core.storages.kv.KVStore;
import io.kestra.core.storages.kv.KVValueAndMetadata;
import io.kestra.plugin.core.trigger.AbstractWebhookTrigger;
import io.micronaut.context.ApplicationContext;
import io.micronaut.data.model.Pageable;
import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.FileInputStream;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.net.URI;
import java.net.http.HttpHeaders;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.sql.DriverManager;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Runs Kestra's executor, scheduler and worker. One JSON request a line on stdin, one JSON reply a line on stdout. */
public class Host {
    static final String TENANT = "main";
    static final ObjectMapper JSON = JacksonMapper.ofJson();
    static ApplicationContext context;
    static Engine engine;

    public static void main(String[] args) throws Exception {
        var replies = System.out;
        System.setOut(System.err);
        // Kestra's threads would keep the JVM alive after a failed start, or after the parent has gone.
        try (var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
            // After H2 has rolled back what a kill left open, it misreads ENUM indexes until it is opened again.
            DriverManager.getConnection("jdbc:h2:file:" + System.getProperty("data") + "/database", "sa", "").createStatement().execute("SHUTDOWN");
            context = ApplicationContext.builder().banner(false).deduceEnvironment(false).start();
            engine = new Engine(context);
            for (String line; (line = requests.readLine()) != null; ) {
                replies.println(reply(line));
            }
        } catch (Throwable error) {
            error.printStackTrace();
        } finally {
            ProcessHandle.current().descendants().forEach(ProcessHandle::destroyForcibly);
            Runtime.getRuntime().halt(0);
        }
    }

    static String reply(String line) throws Exception {
        var reply = new HashMap<String, Object>();
        try {
            reply.put("ok", new Request(JSON.readTree(line)).answer());
        } catch (Exception error) {
            reply.put("error", error.toString());
        }
        return JSON.writeValueAsString(reply);
    }

    record Request(JsonNode json) {
        Object answer() throws Exception {
            var flows = context.getBean(FlowService.class);
            var storage = context.getBean(StorageInterface.class);
            return switch (text("action")) {
                case "ready" -> true;
                case "validate" -> flows.validate(TENANT, List.of(new FlowSource("flow.yaml", text("source")))).getFirst();
                case "import" -> flows.importFlow(TENANT, text("source"));
                case "overwrite" -> context.getBean(FlowRepositoryInterface.class)
                    .update(GenericFlow.fromYaml(TENANT, text("source")), flow(text("namespace"), text("flow")));
                case "flow" -> flow(text("namespace"), text("flow"));
                case "flows" -> context.getBean(FlowRepositoryInterface.class).findAllWithSource(TENANT).stream()
                    .map(flow -> Map.of("flow", flow, "source", flow.getSource())).toList();
                case "runnable" -> context.getBean(FlowMetaStoreInterface.class).allLastVersion().stream()
                    .map(flow -> flow.getNamespace() + "/" + flow.getId() + "/" + flow.getRevision()).toList();
                case "delete_flow" -> flows.delete(flow(text("namespace"), text("flow"))).getRevision();
                case "add_file" -> files().putFile(Path.of(text("path")), bytes()).size();
                case "file" -> drain(files().getFileContent(Path.of(text("path"))));
                case "files" -> files().all().stream().map(file -> file.path()).toList();
                case "delete_file" -> files().delete(Path.of(text("path"))).size();
                case "upload" -> storage.put(TENANT, null, new URI(null, null, text("path"), null), new FileInputStream(text("file")));
                case "download" -> drain(storage.get(TENANT, null, URI.create(text("uri"))));
                case "start" -> engine.start(flow(text("namespace"), text("flow")), map("inputs"), Label.from(this.<String>map("labels")));
                case "resume" -> resume(executions().findById(TENANT, text("id")).orElseThrow());
                case "kill" -> kill(ExecutionKilledExecution.builder().state(ExecutionKilled.State.REQUESTED).executionId(text("id")).isOnKillCascade(true).tenantId(TENANT).build());
                case "search" -> executions().find(Pageable.UNPAGED, TENANT, List.of(JSON.convertValue(json.get("filters"), QueryFilter[].class)));
                case "webhook" -> webhook(flow(text("namespace"), text("flow")));
                case "state" -> executions().findById(TENANT, text("id")).map(found -> found.getState().getCurrent()).orElse(null);
                case "read" -> executions().findById(TENANT, text("id")).map(Request::withOutputs).orElse(null);
                case "executions" -> executions().findAllAsync(TENANT)
                    .filter(found -> allows("namespace", found.getNamespace()) && allows("flow", found.getFlowId()))
                    .filter(found -> allows("root", Label.toMap(found.getLabels()).get(Label.CORRELATION_ID)))
                    .collectList().block().stream().map(Request::withOutputs).toList();
                case "logs" -> engine.logs(text("id"));
                case "metrics" -> context.getBean(MetricRepositoryInterface.class).findByExecutionId(TENANT, text("id"), Pageable.from(1, 10_000));
                case "kv" -> store().getValue(text("key")).map(found -> found.value()).orElse(null);
                case "kv_keys" -> store().list();
                case "delete_kv" -> store().delete(text("key"));
                case "set_kv" -> setKv(new KVMetadata(null, JSON.convertValue(json.get("ttl"), Duration.class)));
                default -> throw new IllegalArgumentException("unknown action");
            };
        }

        Object resume(Execution execution) throws Exception {
            engine.resume(execution, flow(execution.getNamespace(), execution.getFlowId()), map("inputs"));
            return true;
        }

        Object kill(ExecutionKilled request) throws Exception {
            engine.kill(request);
            return true;
        }

        Object webhook(FlowWithSource flow) throws Exception {
            var trigger = flow.getTriggers().stream().filter(AbstractWebhookTrigger.class::isInstance).findFirst().orElseThrow();
            var post = HttpRequest.builder().method("POST").uri(URI.create("/webhook")).headers(HttpHeaders.of(map("headers"), (name, value) -> true));
            if (text("body") != null) {
                post.body(HttpRequest.StringRequestBody.builder().contentType("application/json").charset(StandardCharsets.UTF_8).content(text("body")).build());
            }
            return engine.webhook(flow, (AbstractWebhookTrigger) trigger, post.build(), text("uri") == null ? null : URI.create(text("uri")));
        }

        Object setKv(KVMetadata metadata) throws Exception {
            store().put(text("key"), new KVValueAndMetadata(metadata, JSON.convertValue(json.get("value"), Object.class)));
            return true;
        }

        String text(String name) {
            return json.path(name).textValue();
        }

        boolean allows(String name, String value) {
            return text(name) == null || text(name).equals(value);
        }

        @SuppressWarnings("unchecked")
        <V> Map<String, V> map(String name) {
            return JSON.convertValue(json.get(name), Map.class);
        }

        InputStream bytes() throws Exception {
            return new ByteArrayInputStream(json.get("bytes").binaryValue());
        }

        Namespace files() {
            return context.getBean(NamespaceFactory.class).of(TENANT, text("namespace"), context.getBean(StorageInterface.class));
        }

        KVStore store() {
            return context.getBean(KVStoreService.class).get(TENANT, text("namespace"), text("namespace"));
        }

        static byte[] drain(InputStream stream) throws Exception {
            try (stream) {
                return stream.readAllBytes();
            }
        }

        static Object withOutputs(Execution execution) {
            return Map.of("execution", execution, "outputs", engine.flowOutputs(execution), "tasks", engine.taskOutputs(execution));
        }

        static FlowWithSource flow(String namespace, String id) {
            return context.getBean(FlowRepositoryInterface.class).findByIdWithSource(TENANT, namespace, id)
                .orElseThrow(() -> new IllegalArgumentException("no flow " + namespace + "." + id));
        }

        static ExecutionRepositoryInterface executions() {
            return context.getBean(ExecutionRepositoryInterface.class);
        }
    }
}
