-- A store's state at a visit: what the visit saw, and the latest sight of each shelf that it did not see.

CREATE TABLE state_sums AS
SELECT visit, shelved, coalesce(sum(COLUMNS(* EXCLUDE (visit, shelved, date))), 0), min(date) AS oldest_date FROM (
    SELECT * EXCLUDE (store, sections, doubtful_links, failed), false AS shelved FROM sums
    UNION ALL BY NAME
    SELECT visit, shelved, standing.date, len(products) AS facings, len(products) AS earlier_facings,
        len(standing.gaps) AS gaps, standing.missing_facings, if(frames.gaps IS NULL, 0, len(products)) AS assessed_facings,
        (is_most AND photos.status = 'ok')::INT AS photos, (is_most AND photos.gaps IS NOT NULL)::INT AS assessed,
        (is_most AND to_retake(photos.status, photos.flags, photos.gaps))::INT AS to_retake
    FROM standing JOIN frames ON frames._n = position LEFT JOIN photos ON photos._n = position
) GROUP BY visit, shelved;

-- Each planned bay as the latest visit that saw most of it found it, for as long as anything of that visit stands.
CREATE TABLE state_plans AS
WITH own AS (
    SELECT *, max(if(2 * not_seen <= planned, _visit, NULL)) OVER (PARTITION BY store, _bay ORDER BY _visit) AS seen_at
    FROM planograms
), chosen AS (
    SELECT _visit AS visit, _bay, if((_visit, seen_at) IN (SELECT (visit, origin) FROM standing), seen_at, _visit) AS _visit
    FROM own
)
SELECT visit, sum(COLUMNS('^(ok|empty|wrong_product|unknown|not_seen)$')) AS 'plan_\1'
FROM chosen JOIN planograms USING (_visit, _bay) GROUP BY visit;

-- Availability is of the products that are listed or planned, or without any, of all that the store has had.
CREATE TABLE state_products AS
SELECT visit, count_if(last_status = 'in_stock' AND counts) AS products_in_stock,
    count_if(last_status = 'out' AND counts) AS products_out
FROM (SELECT *, expected OR NOT bool_or(expected) OVER (PARTITION BY visit) AS counts FROM statuses) GROUP BY visit;

CREATE VIEW state_parts AS
FROM state_sums LEFT JOIN (SELECT *, false AS shelved FROM state_plans) USING (visit, shelved)
LEFT JOIN (SELECT *, false AS shelved FROM state_products) USING (visit, shelved);

CREATE MACRO with_ratios(name) AS TABLE
SELECT * REPLACE (if(assessed > 0, gaps, NULL) AS gaps, if(assessed > 0, missing_facings, NULL) AS missing_facings),
    empty_share(assessed_facings, if(assessed > 0, missing_facings, NULL)) AS empty_share,
    products_in_stock / nullif(products_in_stock + products_out, 0) AS availability,
    score(plan_ok, plan_empty, plan_wrong_product) AS compliance
FROM query_table(name);

CREATE TABLE states AS
SELECT * EXCLUDE (visit, shelved) REPLACE (if(retake, NULL, empty_share) AS empty_share), visit AS _visit
FROM (SELECT *, needs_retake(photos, duplicates, assessed) AS retake FROM with_ratios('state_parts') WHERE NOT shelved);

CREATE TABLE stores AS
SELECT if(states.empty_share IS NULL, NULL, ranked) AS rank, visits.* EXCLUDE (latest) REPLACE (
        states.facings AS facings, states.gaps AS gaps, states.missing_facings AS missing_facings, states.retake AS retake,
        states.to_retake AS to_retake, rounded(states.empty_share, 10000) AS empty_share, ranked AS _n
    ), oldest_date, earlier_facings, products_out, rounded(COLUMNS('^(availability|compliance)$'), 10000)
FROM (
    SELECT *, row_number() OVER (ORDER BY empty_share DESC NULLS LAST, _visit) AS ranked
    FROM states SEMI JOIN (FROM visits WHERE latest AND store IS NOT NULL) USING (_visit)
) states JOIN visits USING (_visit);

-- All stores as they stand now. The changes are those of their latest visits.
CREATE VIEW present_sums AS
SELECT sum(COLUMNS(* EXCLUDE (visit, shelved, oldest_date))), min(oldest_date) AS oldest_date
FROM state_parts WHERE shelved OR visit IN (FROM closing);
CREATE TABLE totals AS
FROM with_ratios('present_sums'), (
    SELECT sum(COLUMNS('^(sections|doubtful_links|newly_empty|still_empty|refilled|not_seen)$')) FROM visits WHERE latest
);

-- Each product's facings in a store's state. An earlier facing is as wide as that product's were at its own visit.
CREATE TABLE holdings AS
WITH widths AS (SELECT visit, product, facings, width_share * sum(facings) OVER (PARTITION BY visit) AS width FROM shares)
SELECT visit, product, shelved, sum(facings) AS facings, fsum(width) AS width FROM (
    SELECT *, false AS shelved FROM widths
    UNION ALL BY NAME
    SELECT own.*, 1 AS facings, width / facings AS width
    FROM (SELECT visit, origin, shelved, unnest(products) AS product FROM standing) own
    JOIN widths ON widths.visit = origin AND widths.product IS NOT DISTINCT FROM own.product
) GROUP BY ALL;

-- The gaps that stand now. `at_visit` is the store's latest, where that did not see the gap.
CREATE VIEW present_gaps AS
SELECT _part, _n, _visit, at_visit FROM gaps LEFT JOIN (
    SELECT origin AS _visit, unnest(gaps) AS gap, visit AS at_visit FROM standing WHERE is_present
) USING (_visit, gap) WHERE current;

-- Photos have no common scale, so a visit's shares of width are weighted by its facings.
CREATE TABLE overall AS
SELECT visit, product, brand, product IS NOT NULL AS known, any_value(status) AS status, any_value(is_out) AS is_out,
    if(product IN (FROM unpictured), NULL, coalesce(sum(facings), 0)) AS facings, coalesce(fsum(width), 0) AS width,
    count(missing) AS missing_facings, sum(facings_change) AS facings_change
FROM (
    FROM holdings WHERE shelved OR visit IN (FROM closing)
    UNION ALL BY NAME SELECT _visit AS visit, product, status, facings_change FROM exact_products WHERE _visit IN (FROM closing)
    UNION ALL BY NAME SELECT visit, product, true AS is_out FROM statuses SEMI JOIN closing USING (visit) WHERE last_status = 'out'
    UNION ALL BY NAME SELECT coalesce(at_visit, _visit) AS visit, unnest(facings) AS product, true AS missing
        FROM present_gaps JOIN missing.gaps ON (part, n) = (_part, _n)
) LEFT JOIN catalog USING (product) GROUP BY visit, product, brand;

CREATE MACRO as_shares(name) AS TABLE
SELECT * EXCLUDE (width), facings / greatest(sum(facings) OVER (), 1) AS share,
    width / greatest(sum(facings) OVER (), 1) AS width_share
FROM query_table(name);

CREATE VIEW product_sums AS
SELECT product, brand, sum(COLUMNS('^(facings|width|missing_facings|facings_change)$')), count(is_out) AS stores_out,
    count_if(missing_facings > 0) AS stores_with_gaps,
    count(*) FILTER (status = 'gone') AS stores_gone, count(*) FILTER (status = 'new') AS stores_new
FROM overall GROUP BY product, brand;
CREATE VIEW product_totals AS FROM as_shares('product_sums') ORDER BY facings DESC, product;

CREATE VIEW brand_sums AS SELECT brand, known, coalesce(sum(COLUMNS('^(facings|width|missing_facings)$')), 0) FROM overall GROUP BY ALL;
CREATE VIEW brand_totals AS FROM as_shares('brand_sums') ORDER BY facings DESC, known DESC, brand;
