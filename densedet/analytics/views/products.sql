-- Share of shelf and availability, by visit.

CREATE TABLE visit_parts AS
SELECT visit, store, date, min(part) AS _part, lag(visit) OVER (PARTITION BY store ORDER BY visit) AS previous
FROM parts GROUP BY visit, store, date;

-- Of a very large visit's parts, that which tells most. `told` is the latest visit that could tell of the product.
CREATE TABLE statuses AS
SELECT *, max(if(status = 'not_seen', NULL, visit)) OVER history AS told,
    coalesce(last(nullif(status, 'not_seen') IGNORE NULLS) OVER history, status) AS last_status,
    lag(out_since) OVER history IS NOT NULL AS was_out
FROM (
    SELECT visit, shop, product, sum(facings) AS facings, min(out_since) AS out_since, bool_or(expected) AS expected,
        arg_min(status, list_position(['in_stock', 'unsure', 'not_seen', 'out'], status)) AS status
    FROM available.products JOIN parts USING (part) GROUP BY ALL
) WINDOW history AS (PARTITION BY shop, product ORDER BY visit);

CREATE VIEW availability AS
SELECT store, date, product, status, facings, if(status = 'out', out_since, NULL) AS out_since, brand, category, gtin,
    _part, row_number() OVER (PARTITION BY visit ORDER BY product) AS _n, visit AS _visit
FROM statuses JOIN visit_parts USING (visit) LEFT JOIN catalog USING (product);

-- A row for each product that a visit has, had, lacks or plans, and one for the unknown facings.
CREATE TABLE stocked AS
SELECT visit, product, coalesce(sum(COLUMNS('^(facings|width|missing|planned|had|seen_before|seen_again)$')), 0),
    coalesce(bool_and(was_absent), false) AS was_absent
FROM (
    SELECT visit, own.* FROM stock.products own JOIN parts USING (part)
    UNION ALL BY NAME SELECT visit, unnest(facings) AS product, 1 AS missing FROM missing.gaps JOIN parts USING (part)
    UNION ALL BY NAME SELECT visit, product, planned FROM main.bays JOIN (
        SELECT number, own.product, count(*) AS planned FROM (SELECT number, unnest(facings) AS own FROM planned) GROUP BY ALL
    ) USING (number)
    UNION ALL BY NAME SELECT visit FROM visit_parts
) GROUP BY visit, product;

CREATE TABLE shares AS
SELECT *, facings / nullif(sum(facings) OVER own, 0) AS share, width / nullif(sum(width) OVER own, 0) AS width_share,
    sum(planned) OVER own > 0 AS has_plan, row_number() OVER (own ORDER BY product IS NULL, facings DESC, product) AS _n
FROM stocked LEFT JOIN catalog USING (product) JOIN visit_parts USING (visit)
WHERE product IS NULL OR facings + missing + planned + had > 0 WINDOW own AS (PARTITION BY visit);

-- The page and the totals round these themselves, once.
CREATE VIEW exact_products AS
SELECT store, date, product, brand, category, gtin,
    if(product IN (FROM unpictured), NULL, COLUMNS(['facings', 'share', 'width_share'])), missing AS missing_facings,
    if(has_plan AND product IS NOT NULL, planned, NULL) AS planned_facings,
    if(previous IS NULL, NULL, had) AS previous_facings,
    if(compared_facings IS NULL, NULL, seen_before - seen_again) AS facings_change,
    CASE WHEN had > 0 AND status = 'out' THEN 'gone' WHEN had > 0 AND status = 'not_seen' THEN status
        WHEN product IS NOT NULL AND had = 0 AND facings > 0 AND (was_absent OR was_out) THEN 'new' END AS status,
    _part, _n, visit AS _visit
FROM shares LEFT JOIN compared USING (visit)
LEFT JOIN (SELECT visit, product, status, was_out FROM statuses) USING (visit, product);

-- Products without a brand have a row together, and so have the unknown facings.
CREATE VIEW exact_brands AS
SELECT store, date, brand, product IS NOT NULL AS known, if(known, count_if(facings > 0), NULL) AS products,
    sum(facings) AS facings, fsum(share) AS share, fsum(width_share) AS width_share,
    sum(missing) AS missing_facings, _part, visit AS _visit,
    row_number() OVER (PARTITION BY _part ORDER BY known DESC, sum(facings) DESC, brand NULLS FIRST) AS _n
FROM shares GROUP BY store, date, brand, known, _part, visit;

CREATE MACRO with_shares_rounded(name) AS TABLE
SELECT * REPLACE (rounded(share, 10000) AS share, rounded(width_share, 10000) AS width_share) FROM query_table(name);
CREATE VIEW products AS FROM with_shares_rounded('exact_products');
CREATE VIEW brands AS FROM with_shares_rounded('exact_brands');
