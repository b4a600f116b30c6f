<!-- The jars of Delta Spark. PySpark already carries the rest of what they depend on. -->
<ivy-module version="2.0">
  <info organisation="deltaic" module="interop"/>
  <dependencies defaultconf="default->master">
    <dependency org="io.delta" name="delta-spark_4.2_2.13" rev="4.4.1" transitive="false"/>
    <dependency org="io.delta" name="delta-storage" rev="4.4.1" transitive="false"/>
    <dependency org="io.delta" name="delta-kernel-api" rev="4.4.1" transitive="false"/>
    <dependency org="io.delta" name="delta-kernel-defaults" rev="4.4.1" transitive="false"/>
    <dependency org="io.delta" name="delta-kernel-unitycatalog" rev="4.4.1" transitive="false"/>
    <dependency org="io.unitycatalog" name="unitycatalog-client" rev="0.6.0" transitive="false"/>
    <dependency org="io.unitycatalog" name="unitycatalog-hadoop" rev="0.6.0" transitive="false"/>
    <!-- For benches/kafka_stream.py. -->
    <dependency org="org.apache.spark" name="spark-sql-kafka-0-10_2.13" rev="4.2.0" transitive="false"/>
    <dependency org="org.apache.spark" name="spark-token-provider-kafka-0-10_2.13" rev="4.2.0" transitive="false"/>
    <dependency org="org.apache.kafka" name="kafka-clients" rev="4.4.0" transitive="false"/>
    <dependency org="org.apache.commons" name="commons-pool2" rev="2.13.1" transitive="false"/>
  </dependencies>
</ivy-module>
