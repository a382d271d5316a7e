import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.util.EnvironmentInformation;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

import java.io.PrintWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/**
 * Runs the benchmark's pipeline on Flink SQL, in streaming mode, inside this process.
 *
 * <p>Usage: {@code FlinkJob time|answer PIPELINE.sql OUTPUT [option=value ...]}. {@code time}
 * writes its measurements to OUTPUT as JSON, and {@code answer} writes the query's final rows.
 */
public final class FlinkJob {
    private static final String INSERT = "INSERT INTO discard SELECT * FROM user_events";

    public static void main(String[] arguments) throws Exception {
        Configuration configuration = new Configuration();
        configuration.setString("metrics.reporter.progress.factory.class", "Progress");
        for (int index = 3; index < arguments.length; index++) {
            String[] option = arguments[index].split("=", 2);
            configuration.setString(option[0], option[1]);
        }
        TableEnvironment tables =
                TableEnvironment.create(
                        EnvironmentSettings.newInstance()
                                .inStreamingMode()
                                .withConfiguration(configuration)
                                .build());
        for (String statement : Files.readString(Path.of(arguments[1])).split(";")) {
            if (!statement.isBlank()) {
                tables.executeSql(statement);
            }
        }
        try (PrintWriter output = new PrintWriter(arguments[2], "UTF-8")) {
            if (arguments[0].equals("time")) {
                time(tables, output);
            } else {
                answer(tables, output);
            }
        }
        System.exit(0);
    }

    /**
     * Times the job from the first record read to the last one that reaches the sink, which leaves
     * out planning, deployment, the final checkpoint and shutdown.
     */
    private static void time(TableEnvironment tables, PrintWriter output) throws Exception {
        String plan = tables.explainSql(INSERT);
        if (!plan.substring(plan.indexOf("Optimized Execution Plan")).contains("JSON_ARRAYAGG")) {
            throw new IllegalStateException("the planner pruned the aggregate");
        }
        Future<?> job =
                tables.executeSql(INSERT).getJobClient().orElseThrow().getJobExecutionResult();
        Moment first = null;
        Moment last = null;
        long written = 0;
        boolean finished = false;
        while (!finished) {
            finished = finishesSoon(job);
            if (first == null && Progress.recordsOut("Source") > 0) {
                first = Moment.now();
            }
            long total = Progress.recordsIn("discard");
            if (total > written) {
                written = total;
                last = Moment.now();
            }
        }
        output.println(
                "{\"version\": \""
                        + EnvironmentInformation.getVersion()
                        + "\""
                        + ", \"seconds\": "
                        + (last.wallNanos - first.wallNanos) / 1e9
                        + ", \"cpu_seconds\": "
                        + (last.cpuNanos - first.cpuNanos) / 1e9
                        + ", \"records_read\": "
                        + Progress.recordsOut("Source")
                        + ", \"records_written\": "
                        + written
                        + ", \"checkpoints\": "
                        + Progress.checkpoints()
                        + "}");
    }

    private static boolean finishesSoon(Future<?> job) throws Exception {
        try {
            job.get(20, TimeUnit.MILLISECONDS);
            return true;
        } catch (TimeoutException stillRunning) {
            return false;
        }
    }

    /** Writes each user's last row as the user's id, a tab, and both documents. */
    private static void answer(TableEnvironment tables, PrintWriter output) {
        Map<Object, String> latest = new HashMap<>();
        tables.executeSql("SELECT * FROM user_events")
                .collect()
                .forEachRemaining(
                        (Row row) -> {
                            if (row.getKind() == RowKind.INSERT
                                    || row.getKind() == RowKind.UPDATE_AFTER) {
                                latest.put(
                                        row.getField(0), row.getField(1) + "," + row.getField(2));
                            } else {
                                latest.remove(row.getField(0));
                            }
                        });
        latest.forEach((user, documents) -> output.println(user + "\t" + documents));
    }

    private record Moment(long wallNanos, long cpuNanos) {
        static Moment now() {
            return new Moment(
                    System.nanoTime(),
                    ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos());
        }
    }
}
