
CREATE DATABASE /*!32312 IF NOT EXISTS*/ `binraft` /*!40100 DEFAULT CHARACTER SET utf8mb3 */ /*!80016 DEFAULT ENCRYPTION='N' */;

USE `binraft`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `checkpoints` (
  `job` varbinary(64) NOT NULL,
  `shard` varbinary(16) NOT NULL,
  `slot` int NOT NULL,
  `epoch` bigint NOT NULL,
  `writes` bigint NOT NULL DEFAULT '0',
  `origin` varbinary(128) NOT NULL DEFAULT '',
  `thread` bigint NOT NULL DEFAULT '0',
  `executed` longblob NOT NULL,
  PRIMARY KEY (`job`,`shard`,`slot`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `checkpoints` VALUES (_binary 'copying',_binary '0.0',-1,1,1,'',46,''),(_binary 'copying',_binary '0.0',0,1,0,'',0,''),(_binary 'copying',_binary '0.0',1,1,3,'',68,''),(_binary 'copying',_binary '0.0',2,1,2,'',75,''),(_binary 'streaming',_binary '0.0',-1,2,0,'',0,''),(_binary 'streaming',_binary '0.0',0,2,0,'',0,''),(_binary 'streaming',_binary '0.0',1,2,1,_binary 'b6ec9ada-007f-11f2-8fef-02fc00000001:6',15,_binary 'b6ec9ada-007f-11f2-8fef-02fc00000001:1-6'),(_binary 'streaming',_binary '0.0',2,2,0,'',0,'');
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `documents` (
  `job` varbinary(64) NOT NULL,
  `name` varbinary(64) NOT NULL,
  `piece` int NOT NULL,
  `body` mediumblob NOT NULL,
  PRIMARY KEY (`job`,`name`,`piece`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `documents` VALUES (_binary 'copying',_binary 'definitions',0,_binary '[{\"mysql_major\":8,\"collations\":{\"shop\":\"utf8mb3_general_ci\"},\"tables\":[{\"name\":{\"schema\":\"shop\",\"table\":\"numbers\"},\"columns\":[{\"id\":1,\"name\":\"id\",\"type\":\"smallint\",\"definition\":\"smallint NOT NULL\"},{\"id\":2,\"name\":\"digit\",\"type\":\"tinyint\",\"definition\":\"tinyint NOT NULL\"}],\"keys\":[{\"name\":\"PRIMARY\",\"primary\":true,\"unique\":true,\"parts\":[{\"column\":\"id\"}]}],\"engine\":\"innodb\",\"collation\":\"utf8mb3_general_ci\"},{\"name\":{\"schema\":\"shop\",\"table\":\"orders\"},\"columns\":[{\"id\":1,\"name\":\"id\",\"type\":\"int\",\"definition\":\"int NOT NULL\"},{\"id\":2,\"name\":\"item\",\"type\":\"varchar\",\"length\":20,\"charset\":\"utf8mb3\",\"collation\":\"utf8mb3_general_ci\",\"definition\":\"varchar(20) CHARACTER SET utf8mb3 COLLATE utf8mb3_general_ci NOT NULL\"},{\"id\":3,\"name\":\"state\",\"type\":\"enum\",\"charset\":\"utf8mb3\",\"collation\":\"utf8mb3_general_ci\",\"labels\":[\"new\",\"paid\"],\"definition\":\"enum(\'new\',\'paid\') CHARACTER SET utf8mb3 COLLATE utf8mb3_general_ci NOT NULL\"}],\"keys\":[{\"name\":\"PRIMARY\",\"primary\":true,\"unique\":true,\"parts\":[{\"column\":\"id\"}]},{\"name\":\"item\",\"unique\":true,\"parts\":[{\"column\":\"item\"}]}],\"engine\":\"innodb\",\"collation\":\"utf8mb3_general_ci\"}]}]'),(_binary 'copying',_binary 'progress',0,_binary '{\"version\":1,\"phase\":\"copying\",\"scope\":{\"tables\":[\"shop.numbers\"],\"ends\":[\"source mysql/\",\"target mysql/\"],\"rules\":\"4f53cda18c2baa0c\",\"log\":true,\"mirror\":true},\"sources\":[{\"position\":\"b6ec9ada-007f-11f2-8fef-02fc00000001:1-6\",\"copies\":[{\"table\":{\"schema\":\"shop\",\"table\":\"numbers\"},\"begun\":true,\"tasks\":[{\"id\":1,\"page\":4,\"cursor\":\".3634/\"}],\"rows\":64,\"written\":64,\"estimate\":3000}],\"server\":{\"uuid\":\"b6ec9ada-007f-11f2-8fef-02fc00000001\",\"system_offset\":\"+00:00\"}}],\"tasks\":1,\"read\":64,\"written\":64}'),(_binary 'streaming',_binary 'definitions',0,_binary '[{\"mysql_major\":8,\"collations\":{\"shop\":\"utf8mb3_general_ci\"},\"tables\":[{\"name\":{\"schema\":\"shop\",\"table\":\"numbers\"},\"columns\":[{\"id\":1,\"name\":\"id\",\"type\":\"smallint\",\"definition\":\"smallint NOT NULL\"},{\"id\":2,\"name\":\"digit\",\"type\":\"tinyint\",\"definition\":\"tinyint NOT NULL\"}],\"keys\":[{\"name\":\"PRIMARY\",\"primary\":true,\"unique\":true,\"parts\":[{\"column\":\"id\"}]}],\"engine\":\"innodb\",\"collation\":\"utf8mb3_general_ci\"},{\"name\":{\"schema\":\"shop\",\"table\":\"orders\"},\"columns\":[{\"id\":1,\"name\":\"id\",\"type\":\"int\",\"definition\":\"int NOT NULL\"},{\"id\":2,\"name\":\"item\",\"type\":\"varchar\",\"length\":20,\"charset\":\"utf8mb3\",\"collation\":\"utf8mb3_general_ci\",\"definition\":\"varchar(20) CHARACTER SET utf8mb3 COLLATE utf8mb3_general_ci NOT NULL\"},{\"id\":3,\"name\":\"state\",\"type\":\"enum\",\"charset\":\"utf8mb3\",\"collation\":\"utf8mb3_general_ci\",\"labels\":[\"new\",\"paid\"],\"definition\":\"enum(\'new\',\'paid\') CHARACTER SET utf8mb3 COLLATE utf8mb3_general_ci NOT NULL\"}],\"keys\":[{\"name\":\"PRIMARY\",\"primary\":true,\"unique\":true,\"parts\":[{\"column\":\"id\"}]},{\"name\":\"item\",\"unique\":true,\"parts\":[{\"column\":\"item\"}]}],\"engine\":\"innodb\",\"collation\":\"utf8mb3_general_ci\"}]}]'),(_binary 'streaming',_binary 'progress',0,_binary '{\"version\":1,\"phase\":\"streaming\",\"scope\":{\"tables\":[\"shop.orders\"],\"ends\":[\"source mysql/\",\"target mysql/\"],\"rules\":\"9e153ae57fa33286\",\"log\":true},\"sources\":[{\"position\":\"b6ec9ada-007f-11f2-8fef-02fc00000001:1-6\",\"server\":{\"uuid\":\"b6ec9ada-007f-11f2-8fef-02fc00000001\",\"system_offset\":\"+00:00\"}}],\"tasks\":1,\"read\":2,\"written\":2}');
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `intents` (
  `job` varbinary(64) NOT NULL,
  `shard` varbinary(16) NOT NULL,
  `gtid` varbinary(128) NOT NULL,
  `definitions` varbinary(64) NOT NULL,
  PRIMARY KEY (`job`,`shard`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3;
/*!40101 SET character_set_client = @saved_cs_client */;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `runners` (
  `job` varbinary(64) NOT NULL,
  `epoch` bigint NOT NULL,
  PRIMARY KEY (`job`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `runners` VALUES (_binary 'copying',1),(_binary 'streaming',2);

CREATE DATABASE /*!32312 IF NOT EXISTS*/ `shop` /*!40100 DEFAULT CHARACTER SET utf8mb3 */ /*!80016 DEFAULT ENCRYPTION='N' */;

USE `shop`;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `numbers` (
  `id` smallint NOT NULL,
  `digit` tinyint NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `numbers` VALUES (1,1),(2,2),(3,3),(4,4),(5,5),(6,6),(7,7),(8,8),(9,9),(10,0),(11,1),(12,2),(13,3),(14,4),(15,5),(16,6),(17,7),(18,8),(19,9),(20,0),(21,1),(22,2),(23,3),(24,4),(25,5),(26,6),(27,7),(28,8),(29,9),(30,0),(31,1),(32,2),(33,3),(34,4),(35,5),(36,6),(37,7),(38,8),(39,9),(40,0),(41,1),(42,2),(43,3),(44,4),(45,5),(46,6),(47,7),(48,8),(49,9),(50,0),(51,1),(52,2),(53,3),(54,4),(55,5),(56,6),(57,7),(58,8),(59,9),(60,0),(61,1),(62,2),(63,3),(64,4),(65,5),(66,6),(67,7),(68,8),(69,9),(70,0),(71,1),(72,2),(73,3),(74,4),(75,5),(76,6),(77,7),(78,8),(79,9),(80,0),(81,1),(82,2),(83,3),(84,4);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!50503 SET character_set_client = utf8mb4 */;
CREATE TABLE `orders` (
  `id` int NOT NULL,
  `item` varchar(20) CHARACTER SET utf8mb3 COLLATE utf8mb3_general_ci NOT NULL,
  `state` enum('new','paid') CHARACTER SET utf8mb3 COLLATE utf8mb3_general_ci NOT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `item` (`item`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb3;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `orders` VALUES (1,'kettle','new'),(2,'teapot','paid');
