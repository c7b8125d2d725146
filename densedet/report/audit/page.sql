-- What the page and the workbook show. Visits and photos have numbers: their places in the order of the page.

CREATE MACRO pixel(x) AS least(greatest(floor(coalesce(x, 0) + 0.5), 0), 65535)::USMALLINT;

-- The latest ones first, and of those the emptiest. A store's latest stands for its state, and `own_` are the visit's own.
CREATE TABLE shown_visits AS
WITH figures AS (
    SELECT * EXCLUDE (_part, _n, _empty_share, facings, gaps, missing_facings, empty_share, retake, to_retake),
        facings AS own_facings, gaps AS own_gaps, _empty_share AS own_empty_share, retake AS own_retake,
        latest AND store IS NOT NULL AS _is_state
    FROM visits
), chosen AS (
    SELECT _visit, COLUMNS('^(facings|gaps|missing_facings|empty_share|retake|to_retake|earlier_facings|oldest_date)$')
    FROM states SEMI JOIN (FROM figures WHERE _is_state) USING (_visit)
    UNION ALL BY NAME
    SELECT _visit, COLUMNS('^(facings|gaps|missing_facings|retake|to_retake)$'), _empty_share AS empty_share
    FROM visits SEMI JOIN (FROM figures WHERE NOT _is_state) USING (_visit)
)
SELECT row_number() OVER shown - 1 AS visit, sum(frames) OVER shown - frames AS first_photo, *
FROM figures JOIN chosen USING (_visit) JOIN (SELECT _visit, count(*) AS frames FROM frames GROUP BY _visit) USING (_visit)
JOIN (SELECT _visit, COLUMNS('^(plan_.*|compliance|availability|products_out)$'), empty_share AS state_empty_share FROM states) USING (_visit)
WINDOW shown AS (ORDER BY latest DESC, empty_share DESC NULLS LAST, _visit);

-- By visit and section, from left to right. Failed photos and duplicates end their visit, and have no picture.
CREATE TABLE shown_photos AS
SELECT row_number() OVER (ORDER BY visit, sections._part, sections._n, own._n) - 1 AS photo, visit, own.image, own.status,
    count, rows, own.gaps, own.missing_facings, reason, flags, near_copy_of, may_overlap, aisle, bay, own.section, width,
    height, COLUMNS('^h[1-3]{2}$'), if(width IS NULL, NULL, preview(content)) AS picture, own._n AS _photo
FROM frames own JOIN shown_visits USING (_visit) JOIN (SELECT position, content FROM files) ON position = own._n
LEFT JOIN sections ON sections._photo = own._n ORDER BY photo;

-- The gaps in the order in which to refill them, and the refilled and unseen places, each with its rank in its visit.
-- A gap that has grown is partly still empty, and partly newly so. A store's latest visit also has the gaps that
-- earlier ones saw last, with their date in `seen`.
CREATE TABLE places AS
WITH before AS (
    SELECT _part, gap, status, _before, COLUMNS('^before_[xy]'), count(*) OVER (PARTITION BY _part, gap) > 1 AS grown
    FROM changes WHERE gap IS NOT NULL
), holes AS (
    SELECT 'gaps' AS kind, _part, _n, _visit, _photo, gap, row, missing_facings, confidence, status, empty_since, product,
        products, product_source, pixel(COLUMNS('^(before_)?[xy][12]$')), _before, grown, date AS seen, current, store,
        missing_facings * confidence AS urgency
    FROM gaps LEFT JOIN before USING (_part, gap, status)
)
SELECT * EXCLUDE (_part, _n, _visit), row_number() OVER (PARTITION BY kind, _visit ORDER BY urgency DESC, _part, _n) - 1 AS rank
FROM (
    SELECT * EXCLUDE (store, current), current AND (store IS NULL OR _visit IN (FROM closing)) AS is_due FROM holes
    UNION ALL BY NAME
    SELECT holes.* EXCLUDE (store, current) REPLACE (at_visit AS _visit), true AS is_due
    FROM holes JOIN present_gaps USING (_part, _n) WHERE store IS NOT NULL AND at_visit IS NOT NULL
    UNION ALL BY NAME
    SELECT status AS kind, _part, _n, _visit, _photo, missing_facings, status, empty_since, product, products, date AS seen,
        pixel(COLUMNS('^(before_)?[xy][12]$')), _before, missing_facings AS urgency
    FROM changes WHERE status IN ('refilled', 'not_seen')
) JOIN (SELECT _visit, visit, first_photo FROM shown_visits) USING (_visit);

-- With all that it takes to show them, since their photos may lie in other parts.
CREATE VIEW shown_places AS
SELECT own.* EXCLUDE (_photo, _before, product_source),
    CASE product_source WHEN 'last_visit' THEN 'it stood here at an earlier visit' WHEN 'plan' THEN 'the plan has it here'
        WHEN 'neighbours' THEN 'it stands beside the gap' END AS because,
    now.photo, now.picture, now.width, now.height, now.image, now.aisle, now.bay,
    was.photo AS before_photo, was.picture AS before_picture, was.width AS before_width, was.height AS before_height,
    was.visit AS before_visit, was.image AS before_image
FROM places own LEFT JOIN shown_photos now USING (_photo) LEFT JOIN shown_photos was ON was._photo = own._before;

CREATE VIEW refill AS
SELECT store, seen AS date, rank + 1 AS priority, aisle, bay, row, missing_facings, products AS product, because, status, empty_since,
    confidence, image, 0 AS _part, visit::BIGINT << 32 | rank AS _n
FROM shown_places JOIN (SELECT visit, store FROM shown_visits) USING (visit) WHERE is_due;

-- Each product as the latest visit that could tell found it, and that visit's date.
CREATE VIEW last_told AS
SELECT own.visit AS _visit, shop, product, last_status AS status, own.status AS own_status, out_since, date AS seen
FROM statuses own LEFT JOIN visit_parts ON visit_parts.visit = told;

-- A video is listed once, with its first frame.
CREATE VIEW page_retakes AS
SELECT own.image AS file, own.status, own.flags, own.reason, shown.image, photo AS number, shown.visit, first_photo AS _first, photo AS _n
FROM photos own JOIN shown_photos shown ON _photo = own._n JOIN shown_visits USING (visit)
WHERE to_retake(own.status, own.flags, own.gaps) QUALIFY row_number() OVER (PARTITION BY shown.visit ORDER BY photo) <= 500;

-- The page's data. A row goes into the part that has the photo `_first`, in the order of that and `_n`.
CREATE VIEW numbers AS SELECT _photo, photo::INT AS photo FROM shown_photos;
CREATE VIEW starts AS SELECT _visit, visit, first_photo AS _first FROM shown_visits;
CREATE VIEW page_photos AS SELECT * EXCLUDE (photo), photo AS _first, 0 AS _n FROM shown_photos;

-- Only so many of a visit's: the page says where the rest are.
CREATE MACRO listed(wanted) AS TABLE
SELECT * EXCLUDE (kind, urgency, is_due, first_photo), first_photo AS _first, rank AS _n
FROM shown_places WHERE kind = wanted AND rank < 500;
CREATE VIEW page_gaps AS FROM listed('gaps');
CREATE VIEW page_refilled AS FROM listed('refilled');
CREATE VIEW page_not_seen AS FROM listed('not_seen');

CREATE VIEW page_products AS SELECT * EXCLUDE (store, date, category, gtin) FROM exact_products JOIN starts USING (_visit);
CREATE VIEW page_availability AS
SELECT _first, row_number() OVER (ORDER BY _visit, product) AS _n, starts.visit, product, status, out_since, seen
FROM last_told JOIN starts USING (_visit) WHERE status != 'in_stock';
CREATE VIEW page_brands AS SELECT * EXCLUDE (store, date) FROM exact_brands JOIN starts USING (_visit);
CREATE VIEW page_planograms AS SELECT * EXCLUDE (store, date) REPLACE (score(ok, empty, wrong_product) AS score)
FROM planograms JOIN starts USING (_visit);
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
