-- Every person, company and account number here is invented.

INSERT INTO shop.products VALUES
    ('TKP-12345', 'Earphone nirkabel', 349000, 42, 'Cikarang'),
    ('TKP-99999', 'Keyboard mekanik 75%', 899000, 0, 'Cikarang'),
    ('TKP-10001', 'Kopi arabika Gayo 500 g', 125000, 310, 'Medan'),
    ('TKP-10002', 'Kemeja batik lengan panjang', 275000, 86, 'Semarang'),
    ('TKP-10003', 'Rice cooker 1,8 liter', 465000, 27, 'Cikarang'),
    ('TKP-10004', 'Tas ransel kanvas', 189000, 140, 'Bandung'),
    ('TKP-10005', 'Sepatu lari', 620000, 58, 'Surabaya'),
    ('TKP-10006', 'Botol minum baja 750 ml', 95000, 503, 'Cikarang'),
    ('TKP-10007', 'Lampu meja LED', 159000, 3, 'Surabaya'),
    ('TKP-10008', 'Monitor 24 inci', 1750000, 12, 'Cikarang'),
    ('TKP-10009', 'Wajan besi cor 26 cm', 310000, 64, 'Semarang'),
    ('TKP-10010', 'Power bank 20.000 mAh', 289000, 175, 'Cikarang');

INSERT INTO shop.customers
SELECT id, name, lower(replace(name, ' ', '.')) || '@example.com',
    (ARRAY['Jakarta', 'Surabaya', 'Bandung', 'Jakarta', 'Medan', 'Makassar', 'Jakarta',
           'Surabaya', 'Yogyakarta', 'Bandung', 'Jakarta', 'Denpasar'])[(id - 1) % 12 + 1]
FROM unnest(ARRAY[
    'Budi Santoso', 'Siti Rahayu', 'Agus Wijaya', 'Dewi Lestari', 'Rizky Siregar', 'Andi Mappa',
    'Putri Handayani', 'Eko Prasetyo', 'Ratna Wulandari', 'Asep Kurnia', 'Maya Tanjung',
    'Made Suarta', 'Fajar Nugroho', 'Intan Permata', 'Dedi Mulyana', 'Lina Halim', 'Tiur Manalu',
    'Nurul Hidayah', 'Hendra Gunawan', 'Wahyu Utomo', 'Sekar Arum', 'Yanti Sumarni',
    'Kevin Salim', 'Ayu Pradnya'
]) WITH ORDINALITY AS names (name, id);

-- The hash scatters customers and products, the same way in every installation.
INSERT INTO shop.orders
SELECT 'ORD-' || 1000 + n, customers.id, sku, quantity, quantity * price,
    CASE
        WHEN n > 230 THEN 'paid'
        WHEN n > 215 THEN 'shipped'
        WHEN n % 29 = 0 THEN 'refunded'
        ELSE 'delivered'
    END,
    city,
    'Jl. ' || (ARRAY['Melati', 'Kenanga', 'Merdeka', 'Cendana', 'Pahlawan'])[customers.id % 5 + 1]
        || ' No. ' || 3 + customers.id * 7 % 90,
    now() - (241 - n) * interval '11 hours 7 minutes'
FROM generate_series(1, 240) AS n,
    LATERAL (SELECT sha256(n::text::bytea) AS hash) AS scatter,
    LATERAL (SELECT 1 + get_byte(hash, 0) % 3 AS quantity) AS amounts,
    LATERAL (SELECT * FROM shop.products ORDER BY sku OFFSET get_byte(hash, 1) % 12 LIMIT 1) AS product,
    shop.customers
WHERE customers.id = 1 + CASE WHEN n <= 24 THEN n - 1 ELSE get_byte(hash, 2) % 24 END;

INSERT INTO shop.accounts VALUES
    ('1000000001', 'Toko Contoh', 'BCA', 500000000),
    ('1234567890', 'PT Sumber Elektronik Contoh', 'BCA', NULL),
    ('9876543210', 'CV Kemasan Contoh', 'Mandiri', NULL),
    ('5550001111', 'Budi Santoso', 'BRI', NULL),
    ('8800123456', 'Koperasi Kopi Contoh', 'BNI', NULL);
