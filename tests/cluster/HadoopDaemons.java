import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.service.Service;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.nodemanager.NodeManager;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;

/** Hadoop's four daemons in one JVM, set up by the *-site.xml files on the class path. */
public class HadoopDaemons {
  public static void main(String[] args) {
    try {
      DefaultMetricsSystem.setMiniClusterMode(true);
      NameNode.format(new HdfsConfiguration());
      NameNode.createNameNode(new String[0], new HdfsConfiguration());
      DataNode dataNode = DataNode.createDataNode(new String[0], new HdfsConfiguration());
      while (!dataNode.isDatanodeFullyStarted(true)) {
        Thread.sleep(100);
      }
      Files.createFile(Path.of("hdfs.ready"));
      if (!List.of(args).contains("yarn")) {
        return;
      }
      for (Service daemon : new Service[] {new ResourceManager(), new NodeManager()}) {
        daemon.init(new YarnConfiguration());
        daemon.start();
      }
      Files.createFile(Path.of("yarn.ready"));
    } catch (Throwable failure) {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }
}
