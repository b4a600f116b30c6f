import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** One name node and three data nodes. Arguments: directory, HTTP port, owner of /tables. */
public class MiniCluster {
  public static void main(String[] arguments) throws Exception {
    Configuration configuration = new Configuration();
    // Small, so that ordinary listings take several pages.
    configuration.setInt("dfs.ls.limit", 10);
    configuration.setInt("dfs.replication", 1);
    configuration.setBoolean("dfs.namenode.redundancy.considerLoad", false);
    MiniDFSCluster cluster =
        new MiniDFSCluster.Builder(configuration, new File(arguments[0]))
            .nameNodeHttpPort(Integer.parseInt(arguments[1]))
            .numDataNodes(3)
            .build();
    cluster.waitActive();
    Path tables = new Path("/tables");
    cluster.getFileSystem().mkdirs(tables, new FsPermission("755"));
    cluster.getFileSystem().setOwner(tables, arguments[2], arguments[2]);
    Path coded = new Path(tables, "erasure-coded");
    cluster.getFileSystem().mkdirs(coded, new FsPermission("755"));
    cluster.getFileSystem().setOwner(coded, arguments[2], arguments[2]);
    cluster.getFileSystem().enableErasureCodingPolicy("XOR-2-1-1024k");
    cluster.getFileSystem().setErasureCodingPolicy(coded, "XOR-2-1-1024k");
    System.out.println("cluster is ready");
    Thread.currentThread().join();
  }
}
