<?xml version="1.0" encoding="UTF-8"?>
<!-- Lists the formatter of the benchmark's Java. Nothing is built from this file. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>freshet</groupId>
  <artifactId>java-format</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>com.google.googlejavaformat</groupId>
      <artifactId>google-java-format</artifactId>
      <!-- The last that runs on Java 17. -->
      <version>1.28.0</version>
      <classifier>all-deps</classifier>
    </dependency>
  </dependencies>
</project>
