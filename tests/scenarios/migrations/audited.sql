CREATE TABLE documents (id int PRIMARY KEY, title text, version int NOT NULL DEFAULT 0, updated_at timestamptz);
CREATE TABLE history (id serial, document jsonb);
INSERT INTO documents (id, title) VALUES (1, 'Draft'), (2, 'Notes');
CREATE FUNCTION record_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  NEW.version := OLD.version + 1;
  NEW.updated_at := clock_timestamp();
  INSERT INTO history (document) VALUES (to_jsonb(NEW));
  PERFORM pg_notify('documents', to_jsonb(NEW)::text);
  RETURN NEW;
END $$;
CREATE TRIGGER record_change BEFORE UPDATE ON documents FOR EACH ROW EXECUTE FUNCTION record_change();

-- @actor edit
UPDATE documents SET title = 'Final' WHERE id = 1;
