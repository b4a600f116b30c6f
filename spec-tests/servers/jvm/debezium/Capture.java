import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.FileOutputStream;
import java.io.FileReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.Properties;

/** Runs a connector for each properties file, and appends its messages to NAME.ndjson. */
public class Capture {
  public static void main(String[] files) throws IOException {
    for (String file : files) {
      Properties properties = new Properties();
      properties.load(new FileReader(file));
      FileOutputStream output = new FileOutputStream(properties.get("name") + ".ndjson", true);
      DebeziumEngine<?> engine =
          DebeziumEngine.create(Json.class)
              .using(properties)
              .using(Capture::ended)
              .notifying(event -> append(output, event.value()))
              .build();
      new Thread(engine).start();
    }
  }

  private static void append(FileOutputStream output, String message) {
    try {
      output.write((message + "\n").getBytes(StandardCharsets.UTF_8));
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private static void ended(boolean success, String message, Throwable error) {
    System.err.println(message);
    if (error != null) {
      error.printStackTrace();
    }
    Runtime.getRuntime().halt(1);
  }
}
