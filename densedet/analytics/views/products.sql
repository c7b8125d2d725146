-- Share of shelf, and compliance with the plan.

CREATE MACRO score(ok, empty, wrong_product) AS ok / nullif(ok + empty + wrong_product, 0);

CREATE TABLE visit_parts AS
SELECT visit, store, date, min(part) AS _part, lag(visit) OVER (PARTITION BY store ORDER BY visit) AS previous
FROM parts GROUP BY visit, store, date;

-- Each planned bay at each visit, from the part that has most of it in place. One that was not seen is drawn the way up
-- that most of its store's were found to be.
CREATE TABLE bays AS
SELECT part, n, visit, store, date, number, statuses, if(upward IS NULL, NULL, len(extras)) AS unplanned,
    coalesce(upward, avg(upward::INT) OVER (PARTITION BY shop) > 0.5, false) AS upward
FROM plan.bays JOIN parts USING (part)
QUALIFY row_number() OVER (PARTITION BY visit, number ORDER BY statuses[1] DESC NULLS LAST, part) = 1;

CREATE VIEW planograms AS
SELECT store, date, bay, len(facings) AS planned, coalesce(statuses[1], 0) AS ok, coalesce(statuses[2], 0) AS empty,
    coalesce(statuses[3], 0) AS wrong_product, coalesce(statuses[4], 0) AS unknown,
    coalesce(statuses[5], len(facings)) AS not_seen, unplanned, rounded(score(ok, empty, wrong_product), 10000) AS score,
    part AS _part, n AS _n, visit AS _visit
FROM main.bays JOIN planned USING (number);

CREATE VIEW judged AS
SELECT part, n, visit, store, date, bay, own.upward, own.statuses, lowest, facings, verdicts, extras
FROM main.bays own JOIN plan.bays USING (part, n, number) JOIN planned USING (number);

CREATE MACRO level(facing, upward, lowest) AS 1 + if(upward, lowest - facing.level, facing.level);

CREATE VIEW compliance AS
SELECT own.store, own.date, own.bay, wanted.shelf, wanted.position, wanted.product,
    coalesce(verdict.status, 'not_seen') AS status, verdict.found.product AS found, verdict.note,
    level(wanted, upward, lowest) AS level, wanted.tier, wanted."left", wanted."right", section, verdict.found.facing,
    verdict.found.gap, if(verdict.found.box IS NULL, NULL, image) AS image, unnest(corners(verdict.found.box)),
    own.part AS _part, n::BIGINT << 32 | k AS _n, own.visit AS _visit, statuses[5] < planned AS _seen,
    if(verdict.found.box IS NULL, NULL, placed.position) AS _photo
FROM (
    SELECT * EXCLUDE (facings, verdicts, extras), unnest(facings) AS wanted, unnest(verdicts) AS verdict,
        generate_subscripts(facings, 1) AS k, len(facings) AS planned
    FROM judged
) own LEFT JOIN placed ON placed.part = own.part AND content = verdict.found.content;

CREATE VIEW unplanned AS
SELECT own.store, own.date, own.bay, extra.beside.shelf, level(extra.beside, upward, lowest) AS level, extra.found.product,
    section, extra.found.facing, image, unnest(corners(extra.found.box)),
    own.part AS _part, n::BIGINT << 32 | k AS _n, own.visit AS _visit, position AS _photo
FROM (
    SELECT * EXCLUDE (facings, verdicts, extras), generate_subscripts(extras, 1) AS k,
        unnest([{beside: facings[each.beside + 1], found: each.found} FOR each IN extras]) AS extra
    FROM judged
) own JOIN placed ON placed.part = own.part AND content = extra.found.content;

-- A row for each product that a visit or the one before had, lacks or plans, and one for the unknown facings.
CREATE TABLE stocked AS
WITH found AS (SELECT visit, own.* FROM stock.products own JOIN parts USING (part))
SELECT visit, product, coalesce(sum(COLUMNS('^(facings|width|missing|planned|had|seen_before|seen_again)$')), 0),
    coalesce(bool_or(COLUMNS('possible')), false)
FROM (
    FROM found
    UNION ALL BY NAME SELECT later.visit, product, facings AS had, possible AS was_possible
        FROM found JOIN visit_parts later ON later.previous = found.visit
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

CREATE VIEW products AS
SELECT store, date, product, brand, category, gtin, facings, rounded(share, 10000) AS share,
    rounded(width_share, 10000) AS width_share, missing AS missing_facings,
    if(has_plan AND product IS NOT NULL, planned, NULL) AS planned_facings,
    if(previous IS NULL, NULL, had) AS previous_facings,
    if(compared_facings IS NULL, NULL, seen_before - seen_again) AS facings_change,
    -- A product has not gone because its place was not photographed, or because its facing was hard to name.
    CASE WHEN product IS NULL OR previous IS NULL THEN NULL
        WHEN had > 0 AND NOT possible THEN if(seen_again = had, 'gone', 'not_seen')
        WHEN facings > 0 AND NOT was_possible AND seen_before = facings THEN 'new' END AS status,
    _part, _n, visit AS _visit
FROM shares LEFT JOIN compared USING (visit);

-- Products without a brand have a row together, and so have the unknown facings.
CREATE VIEW brands AS
SELECT store, date, brand, product IS NOT NULL AS known, if(known, count_if(facings > 0), NULL) AS products,
    sum(facings) AS facings, rounded(sum(share), 10000) AS share, rounded(sum(width_share), 10000) AS width_share,
    sum(missing) AS missing_facings, _part, visit AS _visit,
    row_number() OVER (PARTITION BY _part ORDER BY known DESC, sum(facings) DESC, brand NULLS FIRST) AS _n
FROM shares GROUP BY store, date, brand, known, _part, visit;

-- Over each store's latest visit. Photos have no common scale, so a visit's shares of width are weighted by its facings.
CREATE TABLE overall AS
SELECT product, brand, product IS NOT NULL AS known, _visit, status, facings, missing_facings,
    facings / greatest(sum(facings) OVER (), 1) AS share,
    coalesce(width_share, 0) * sum(facings) OVER (PARTITION BY _visit) / greatest(sum(facings) OVER (), 1) AS width_share
FROM products SEMI JOIN (FROM visits WHERE latest) USING (_visit);

CREATE VIEW product_totals AS
SELECT product, brand, fsum(COLUMNS('share$')), sum(COLUMNS('facings$')), count_if(missing_facings > 0) AS stores_out,
    count(*) FILTER (status = 'gone') AS stores_gone, count(*) FILTER (status = 'new') AS stores_new
FROM overall GROUP BY product, brand ORDER BY sum(facings) DESC, product;

CREATE VIEW brand_totals AS
SELECT brand, known, fsum(COLUMNS('share$')), sum(COLUMNS('facings$'))
FROM overall GROUP BY brand, known ORDER BY sum(facings) DESC, known DESC, brand;

CREATE VIEW plan_sums AS
SELECT _visit, sum(COLUMNS('^(ok|empty|wrong_product|unknown|not_seen)$')) AS 'plan_\1' FROM planograms GROUP BY ALL;
CREATE VIEW plan_totals AS
SELECT *, score(plan_ok, plan_empty, plan_wrong_product) AS compliance
FROM (SELECT sum(COLUMNS('^plan_')) FROM plan_sums JOIN visits USING (_visit) WHERE latest);
