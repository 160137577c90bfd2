CREATE TABLE accounts (id int PRIMARY KEY, balance int NOT NULL DEFAULT 1000);
CREATE TABLE customers (id int PRIMARY KEY, name text);
CREATE TABLE orders (id serial PRIMARY KEY, customer_id int REFERENCES customers, status text);
CREATE TABLE inventory (sku int PRIMARY KEY, qty int NOT NULL DEFAULT 100);
CREATE TABLE order_items (order_id int, sku int, qty int);
CREATE TABLE prices (id int PRIMARY KEY, cents int);
CREATE TABLE ledger (amount int);
CREATE TABLE tags (name text UNIQUE);
CREATE TABLE "Bücher" (id int PRIMARY KEY, "Größe" text);

CREATE FUNCTION reserve_stock() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE inventory SET qty = qty - NEW.qty WHERE sku = NEW.sku;
    RETURN NEW;
END $$;
CREATE TRIGGER reserve AFTER INSERT ON order_items FOR EACH ROW EXECUTE FUNCTION reserve_stock();

INSERT INTO accounts SELECT generate_series(1, 20);
INSERT INTO customers SELECT generate_series(1, 20);
INSERT INTO orders (customer_id) SELECT generate_series(1, 20);
INSERT INTO inventory SELECT generate_series(1, 20);
INSERT INTO prices SELECT generate_series(1, 20);
INSERT INTO "Bücher" SELECT generate_series(1, 20);
