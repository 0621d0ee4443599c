CREATE SCHEMA shop;

CREATE TABLE shop.products (
    sku text PRIMARY KEY,
    name text NOT NULL,
    price bigint NOT NULL CHECK (price > 0),
    stock integer NOT NULL CHECK (stock >= 0),
    warehouse text NOT NULL
);
COMMENT ON TABLE shop.products IS 'Prices are whole rupiah.';

CREATE TABLE shop.customers (
    id integer PRIMARY KEY,
    name text NOT NULL,
    email text NOT NULL,
    city text NOT NULL
);

CREATE TABLE shop.orders (
    number text PRIMARY KEY,
    customer_id integer NOT NULL REFERENCES shop.customers,
    sku text NOT NULL REFERENCES shop.products,
    quantity integer NOT NULL CHECK (quantity > 0),
    total bigint NOT NULL,
    status text NOT NULL CHECK (status IN ('paid', 'shipped', 'delivered', 'refunded')),
    city text NOT NULL,
    address text NOT NULL,
    placed_at timestamptz NOT NULL
);
COMMENT ON TABLE shop.orders IS
    'Totals are whole rupiah. Status is paid, shipped, delivered or refunded; a refund is no sale.';

CREATE TABLE shop.accounts (
    number text PRIMARY KEY,
    holder text NOT NULL,
    bank text NOT NULL,
    balance bigint CHECK (balance >= 0)
);
COMMENT ON TABLE shop.accounts IS 'The one with a balance is the shop''s own; the rest are payees.';

CREATE TABLE shop.transfers (
    id integer PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    account text NOT NULL REFERENCES shop.accounts,
    amount bigint NOT NULL CHECK (amount > 0),
    note text NOT NULL,
    requested_by text NOT NULL,
    idempotency_key text NOT NULL,
    made_at timestamptz NOT NULL DEFAULT now()
);
