-- What the page and the workbook show. Visits and photos have numbers: their places in the order of the page.

CREATE MACRO pixel(x) AS least(greatest(floor(coalesce(x, 0) + 0.5), 0), 65535)::USMALLINT;

-- The latest ones first, and of those the emptiest.
CREATE TABLE shown_visits AS
SELECT row_number() OVER shown - 1 AS visit, sum(photos) OVER shown - photos AS first_photo, * EXCLUDE (_part, _n),
    score(plan_ok, plan_empty, plan_wrong_product) AS compliance
FROM visits LEFT JOIN plan_sums USING (_visit) WINDOW shown AS (ORDER BY latest DESC, empty_share DESC NULLS LAST, _visit);

-- By visit and section, from left to right. Failed photos and duplicates end their visit, and have no picture.
CREATE TABLE shown_photos AS
SELECT row_number() OVER (ORDER BY visit, sections._part, sections._n, own._n) - 1 AS photo, visit, own.image, own.status,
    count, rows, own.gaps, own.missing_facings, reason, flags, near_copy_of, may_overlap, aisle, bay, own.section, width,
    height, COLUMNS('^h[1-3]{2}$'), if(width IS NULL, NULL, preview(content)) AS picture, own._n AS _photo
FROM photos own JOIN shown_visits USING (_visit) JOIN (SELECT position, content FROM files) ON position = own._n
LEFT JOIN sections ON sections._photo = own._n ORDER BY photo;

-- The gaps in the order in which to refill them, and the refilled and unseen places, each with its rank in its visit.
-- A gap that has grown is partly still empty, and partly newly so.
CREATE TABLE places AS
WITH before AS (
    SELECT _part, gap, status, _before, COLUMNS('^before_[xy]'), count(*) OVER (PARTITION BY _part, gap) > 1 AS grown
    FROM changes WHERE gap IS NOT NULL
)
SELECT * EXCLUDE (_part, _n, _visit), row_number() OVER (PARTITION BY kind, _visit ORDER BY urgency DESC, _part, _n) - 1 AS rank
FROM (
    SELECT 'gaps' AS kind, _part, _n, _visit, _photo, gap, row, missing_facings, confidence, status, empty_since, product,
        product_source, pixel(COLUMNS('^(before_)?[xy][12]$')), _before, grown, missing_facings * confidence AS urgency
    FROM gaps LEFT JOIN before USING (_part, gap, status)
    UNION ALL BY NAME
    SELECT status AS kind, _part, _n, _visit, _photo, missing_facings, status, empty_since, product,
        pixel(COLUMNS('^(before_)?[xy][12]$')), _before, missing_facings AS urgency
    FROM changes WHERE status IN ('refilled', 'not_seen')
) JOIN (SELECT _visit, visit, latest, first_photo FROM shown_visits) USING (_visit);

-- With all that it takes to show them, since their photos may lie in other parts.
CREATE VIEW shown_places AS
SELECT own.* EXCLUDE (_photo, _before, product_source),
    CASE product_source WHEN 'last_visit' THEN 'it stood here at an earlier visit' WHEN 'plan' THEN 'the plan has it here'
        WHEN 'neighbours' THEN 'it stands beside the gap' END AS because,
    now.photo, now.picture, now.width, now.height, now.image, now.aisle, now.bay,
    was.photo AS before_photo, was.picture AS before_picture, was.width AS before_width, was.height AS before_height,
    was.visit AS before_visit
FROM places own LEFT JOIN shown_photos now USING (_photo) LEFT JOIN shown_photos was ON was._photo = own._before;

CREATE VIEW refill AS
SELECT store, date, rank + 1 AS priority, aisle, bay, row, missing_facings, product, because, status, empty_since,
    confidence, image, 0 AS _part, visit::BIGINT << 32 | rank AS _n
FROM shown_places JOIN (SELECT visit, store, date FROM shown_visits) USING (visit) WHERE kind = 'gaps' AND latest;

-- The page's data. A row goes into the part that has the photo `_first`, in the order of that and `_n`.
CREATE VIEW numbers AS SELECT _photo, photo::INT AS photo FROM shown_photos;
CREATE VIEW starts AS SELECT _visit, visit, first_photo AS _first FROM shown_visits;
CREATE VIEW page_photos AS SELECT * EXCLUDE (photo), photo AS _first, 0 AS _n FROM shown_photos;

-- Only so many of a visit's: the page says where the rest are.
CREATE MACRO listed(wanted) AS TABLE
SELECT * EXCLUDE (kind, urgency, latest, first_photo), first_photo AS _first, rank AS _n
FROM shown_places WHERE kind = wanted AND rank < 500;
CREATE VIEW page_gaps AS FROM listed('gaps');
CREATE VIEW page_refilled AS FROM listed('refilled');
CREATE VIEW page_not_seen AS FROM listed('not_seen');

CREATE VIEW page_products AS SELECT * EXCLUDE (store, date, category, gtin) FROM products JOIN starts USING (_visit);
CREATE VIEW page_brands AS SELECT * EXCLUDE (store, date) FROM brands JOIN starts USING (_visit);
CREATE VIEW page_planograms AS SELECT * EXCLUDE (store, date) FROM planograms JOIN starts USING (_visit);
CREATE VIEW page_unplanned AS
SELECT _first, _n, visit, bay, shelf, level, product, pixel(COLUMNS('^[xy][12]$')), photo
FROM unplanned JOIN starts USING (_visit) JOIN numbers USING (_photo);
-- Most bays of a store's plan are in no photo of a visit, and are not drawn.
CREATE VIEW page_compliance AS
SELECT _first, _n, visit, bay, shelf, level, product, pixel(COLUMNS('^[xy][12]$')), photo, position, status, found, note,
    tier, "left", "right"
FROM compliance JOIN starts USING (_visit) LEFT JOIN numbers USING (_photo) WHERE _seen;

CREATE MACRO drawn(name) AS TABLE
SELECT photo AS _first, _n, pixel(COLUMNS('^[xy][12]$')), coalesce(row, 0)::USMALLINT AS row,
    COLUMNS('^(counted|product|shelf|facings|occupancy|gap|missing_facings|confidence)$')
FROM query_table(name) JOIN numbers USING (_photo);
CREATE VIEW page_detections AS FROM drawn('detections');
CREATE VIEW page_rows AS FROM drawn('rows');
CREATE VIEW page_gap_sightings AS FROM drawn('gap_sightings');
