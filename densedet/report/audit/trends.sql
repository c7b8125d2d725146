-- The stores over time, and the pages of products and brands. Both of those are subjects.

-- Up to 13 dates, or else the ends of the last 13 weeks that have a visit, with each store's latest visit by then.
CREATE TABLE as_of AS
WITH days AS (SELECT DISTINCT date FROM visits WHERE date IS NOT NULL), periods AS (
    SELECT max(date) AS date FROM days GROUP BY if((SELECT count(*) FROM days) > 13, date_trunc('week', date), date)
    ORDER BY 1 DESC LIMIT 13
)
SELECT periods.date, max(_visit) AS visit FROM periods JOIN visits ON visits.date <= periods.date GROUP BY periods.date, store;

CREATE VIEW period_sums AS
SELECT date, sum(COLUMNS('^(assessed.*|gaps|missing_facings|plan_.*|products_.*)$')) FROM as_of JOIN states ON _visit = visit GROUP BY date;
CREATE VIEW trend AS SELECT date, empty_share, availability, compliance FROM with_ratios('period_sums') ORDER BY date;

-- The brands, and then the products that are out in the most stores.
CREATE TABLE subjects AS
SELECT row_number() OVER (ORDER BY kind, stores_out DESC, facings DESC, name) - 1 AS subject, * FROM (
    SELECT 'brand' AS kind, brand AS name, facings, share FROM brand_totals WHERE brand IS NOT NULL
    UNION ALL BY NAME
    SELECT 'product' AS kind, product AS name, facings, share, stores_out, brand, gtin
    FROM (SELECT product FROM product_totals UNION SELECT product FROM statuses)
    LEFT JOIN (SELECT * EXCLUDE (brand) FROM product_totals) USING (product) LEFT JOIN catalog USING (product)
    WHERE product IS NOT NULL
);
CREATE TABLE members AS
SELECT subject, name AS product FROM subjects WHERE kind = 'product'
UNION ALL SELECT subject, product FROM subjects JOIN catalog ON kind = 'brand' AND name = catalog.brand;

CREATE TABLE held AS SELECT visit, sum(facings) AS all_facings FROM holdings WHERE NOT shelved GROUP BY visit;
CREATE VIEW subject_states AS
SELECT subject, visit, sum(facings) AS facings, count(*) FILTER (last_status = 'in_stock') AS products_in_stock,
    count(*) FILTER (last_status = 'out') AS products_out
FROM (FROM holdings WHERE NOT shelved AND facings > 0 UNION ALL BY NAME SELECT visit, product, last_status FROM statuses)
JOIN members USING (product) GROUP BY subject, visit;

-- The largest brands or, without any, products. Their shares are drawn over time.
CREATE TABLE leaders AS
FROM subjects WHERE facings > 0 QUALIFY kind = min(kind) OVER () ORDER BY facings DESC, name LIMIT 4;
CREATE VIEW leader_shares AS
SELECT shown.number AS visit, subject, coalesce(facings, 0) / nullif(all_facings, 0) AS share
FROM (SELECT subject, visit, all_facings FROM leaders, held) LEFT JOIN subject_states USING (subject, visit)
JOIN (SELECT visit AS number, _visit AS visit FROM shown_visits) shown USING (visit) ORDER BY ALL;

CREATE TABLE subject_trend AS
SELECT subject, date, coalesce(sum(facings), 0) / nullif(any_value(all_facings), 0) AS share,
    sum(products_in_stock) / nullif(sum(products_in_stock + products_out), 0) AS availability
FROM as_of JOIN subject_states USING (visit)
JOIN (SELECT date, sum(all_facings) AS all_facings FROM as_of JOIN held USING (visit) GROUP BY date) USING (date)
GROUP BY subject, date;
CREATE VIEW page_subject_trend AS SELECT *, subject AS _first, date AS _n FROM subject_trend;

-- `history` has the first letter of a product's status at each of the store's last visits.
CREATE VIEW page_subject_stores AS
WITH told AS (
    SELECT subject, max(_visit) AS visit, arg_max(COLUMNS('^(status|seen)$'), _visit), arg_max_null(out_since, _visit) AS out_since,
        right(string_agg(left(own_status, 1), '' ORDER BY _visit), 8) AS history
    FROM last_told JOIN subjects ON kind = 'product' AND name = product GROUP BY subject, shop
)
SELECT subject, shown_visits.visit, if(status = 'in_stock' OR status IS NULL OR own.facings > 0, own.facings, NULL) AS facings,
    coalesce(own.facings, 0) / nullif(all_facings, 0) AS share, own.products_out, status, seen, out_since, history,
    products_in_stock / nullif(products_in_stock + own.products_out, 0) AS availability, subject AS _first, shown_visits.visit AS _n
FROM (FROM subject_states SEMI JOIN closing USING (visit)) own LEFT JOIN told USING (subject, visit) LEFT JOIN held USING (visit)
JOIN (SELECT visit, _visit FROM shown_visits) shown_visits ON _visit = own.visit;
