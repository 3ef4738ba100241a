<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars that the Java files beside this one need. The test bed compiles them. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>offloader.test</groupId>
  <artifactId>format-samples</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <!-- Pinned, as the client's own dependencies mix two releases of Jackson. -->
    <dependency>
      <groupId>com.fasterxml.jackson.core</groupId>
      <artifactId>jackson-core</artifactId>
      <version>2.18.9</version>
    </dependency>
    <dependency>
      <groupId>com.google.protobuf</groupId>
      <artifactId>protobuf-java</artifactId>
      <version>3.25.5</version>
    </dependency>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka-clients</artifactId>
      <version>3.9.1</version>
    </dependency>
    <dependency>
      <groupId>org.apache.pulsar</groupId>
      <artifactId>pulsar-client-original</artifactId>
      <version>4.2.4</version>
    </dependency>
  </dependencies>
</project>
