import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** One name node and one data node. Arguments: directory, HTTP port, owner of /tables. */
public class MiniCluster {
  public static void main(String[] arguments) throws Exception {
    Configuration configuration = new Configuration();
    // Small, so that ordinary listings take several pages.
    configuration.setInt("dfs.ls.limit", 10);
    MiniDFSCluster cluster =
        new MiniDFSCluster.Builder(configuration, new File(arguments[0]))
            .nameNodeHttpPort(Integer.parseInt(arguments[1]))
            .build();
    cluster.waitActive();
    Path tables = new Path("/tables");
    cluster.getFileSystem().mkdirs(tables, new FsPermission("755"));
    cluster.getFileSystem().setOwner(tables, arguments[2], arguments[2]);
    System.out.println("cluster is ready");
    Thread.currentThread().join();
  }
}
