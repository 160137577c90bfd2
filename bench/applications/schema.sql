CREATE TABLE deliveries (job_index int);
CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL, updated_at timestamptz);
INSERT INTO accounts VALUES (1, 100), (2, 100), (3, 100);
