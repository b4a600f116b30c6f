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
  </dependencies>
</ivy-module>
