import io.delta.storage.HDFSLogStore;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Iterator;
import java.util.UUID;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;

/**
 * Gives Spark an atomic commit on local disk. Its own store looks for the file and then renames,
 * which can replace a commit that another process made in between.
 */
public class HardLinkLogStore extends HDFSLogStore {
  public HardLinkLogStore(Configuration conf) {
    super(conf);
  }

  @Override
  public void write(Path path, Iterator<String> lines, Boolean overwrite, Configuration conf)
      throws IOException {
    if (overwrite) {
      super.write(path, lines, true, conf);
      return;
    }
    java.nio.file.Path target = Paths.get(path.toUri().getPath());
    java.nio.file.Path staged = target.resolveSibling("." + UUID.randomUUID() + ".tmp");
    Iterable<String> content = () -> lines;
    Files.write(staged, content);
    try {
      Files.createLink(target, staged);
    } finally {
      Files.delete(staged);
    }
  }
}
