<!-- The jars of Delta 2.0, for Spark 3.2. -->
<ivy-module version="2.0">
  <info organisation="deltaic" module="interop-old-spark"/>
  <dependencies defaultconf="default->master">
    <dependency org="io.delta" name="delta-core_2.12" rev="2.0.2" transitive="false"/>
    <dependency org="io.delta" name="delta-storage" rev="2.0.2" transitive="false"/>
  </dependencies>
</ivy-module>
