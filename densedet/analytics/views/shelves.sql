-- What the photos show. A view's columns that start with _ are not written: its rows are in the order of _part and _n,
-- _visit is their visit's number, and _photo and _before are positions among the files.

-- Half-way cases go to the even neighbour, as in NumPy.
CREATE MACRO rounded(x, steps) AS (x * steps)::BIGINT / steps;
CREATE MACRO corners(box) AS
    {x1: rounded(box[1], 10), y1: rounded(box[2], 10), x2: rounded(box[3], 10), y2: rounded(box[4], 10)};
-- Each of a list's names once, the commonest first.
CREATE MACRO listing(names) AS nullif(array_to_string(
    [each.name FOR each IN list_sort([{rarity: -len([1 FOR other IN names IF other = name]), name: name} FOR name IN list_distinct(names)])], '; '
), '');
CREATE MACRO decided_gap(seen) AS if(seen.confidence = 1, 'add_gap', NULL);
CREATE MACRO reported(name) AS TABLE
    SELECT store, date, own.* EXCLUDE (part, n), part AS _part, n AS _n FROM query_table(name) own JOIN parts USING (part);

-- The photos that count. Sections are numbered on through the parts of a very large visit.
CREATE TABLE placed AS
SELECT part, n AS photo, visit, shop, store, date, content, position, image, files.aisle, files.bay,
    dense_rank() OVER (PARTITION BY visit ORDER BY part, section) AS section
FROM fuse.photos JOIN parts USING (part) JOIN files USING (visit, content) WHERE status = 'ok';

-- The visits at which the stores stand as they do now. Photos without a store may be of any shelves, so no visit of
-- theirs is outdated by one that was not compared with it.
CREATE TABLE closing AS
SELECT visit FROM parts GROUP BY visit, shop, store
QUALIFY visit = max(visit) OVER (PARTITION BY shop) OR store IS NULL AND bool_or(ends_chain);

-- What earlier photos show, and a visit has not seen again. `origin` is their own visit.
CREATE TABLE standing AS
SELECT parts.visit, own.* EXCLUDE (part, n, content), placed.visit AS origin, placed.date, position,
    shelved OR parts.visit IN (FROM closing) AS is_present
FROM compare.standing own JOIN parts USING (part) JOIN placed USING (shop, content);

CREATE VIEW detections AS
SELECT image, rounded(COLUMNS('^[xy][12]$'), 10), class, rounded(scores, 10000) AS score, nullif(row_of, 0) AS row,
    products AS product, rounded(product_scores, 10000) AS product_score, store, date, section,
    nullif(facing, 0) AS facing, counted, decided, part AS _part, n AS _n, position AS _photo
FROM fuse.observations JOIN placed USING (part, photo) JOIN classes USING (labels);

CREATE VIEW rows AS
SELECT image, own.row, own.bay, own.facings, own.occupancy, unnest(corners(own.line)), store, date, section,
    shelf_of[own.row + 1] AS shelf, part AS _part, photo::BIGINT << 32 | own.row AS _n, position AS _photo
FROM (SELECT part, n AS photo, shelf_of, unnest(survey.rows) AS own FROM fuse.photos) JOIN placed USING (part, photo);

CREATE VIEW ignored AS
SELECT image, rounded(greatest(box[1], 0), 10) AS x1, rounded(greatest(box[2], 0), 10) AS y1,
    rounded(least(box[3], size[1]), 10) AS x2, rounded(least(box[4], size[2]), 10) AS y2, store, date,
    part AS _part, photo::BIGINT << 44 | correction AS _n, position AS _photo
FROM (SELECT part, n AS photo, size, unnest(ignored, recursive := true) FROM fuse.photos) JOIN placed USING (part, photo);

CREATE VIEW sections AS
SELECT store, date, placed.section, image, size[1] AS width, size[2] AS height,
    to_section[1] AS h11, to_section[2] AS h12, to_section[3] AS h13, to_section[4] AS h21, to_section[5] AS h22,
    to_section[6] AS h23, to_section[7] AS h31, to_section[8] AS h32, to_section[9] AS h33,
    part AS _part, n AS _n, position AS _photo
FROM fuse.photos JOIN placed USING (part, content);

CREATE VIEW gap_sightings AS
SELECT image, seen.row, seen.missing_facings, seen.confidence, seen.at_row_end, unnest(corners(seen.box)), store, date,
    section, gap, counted, decided_gap(seen) AS decided, part AS _part, n AS _n, position AS _photo
FROM compare.gap_observations JOIN placed USING (part, content);

CREATE VIEW gaps AS
SELECT image, best.row, own.missing_facings, best.confidence, best.at_row_end, unnest(corners(best.box)), store, date,
    aisle, bay, placed.section, shelf, id AS gap, len(observations) AS sightings, status,
    if(status IS NULL, NULL, since) AS empty_since, product, listing(facings) AS products,
    source AS product_source,
    visit IN (FROM closing) OR (visit, id) IN (SELECT (origin, unnest(gaps)) FROM standing WHERE is_present) AS current,
    decided_gap(best) AS decided, part AS _part, n AS _n, visit AS _visit, position AS _photo
FROM (SELECT *, observations[1].photo AS content FROM compare.gaps) own
JOIN placed USING (part, content) LEFT JOIN missing.gaps USING (part, n);

CREATE VIEW changes AS
SELECT parts.store, parts.date, was.date AS previous_date, status, since AS empty_since, missing_facings, product,
    listing(products) AS products, if(after IS NULL, was.aisle, now.aisle) AS aisle, if(after IS NULL, was.bay, now.bay) AS bay, now.section, gap,
    now.image, unnest(corners(after.box)), was.image AS before_image,
    corners(before.box).x1 AS before_x1, corners(before.box).y1 AS before_y1, corners(before.box).x2 AS before_x2,
    corners(before.box).y2 AS before_y2, earlier_gap AS before_gap,
    own.part AS _part, n AS _n, parts.visit AS _visit, now.position AS _photo, was.position AS _before
FROM compare.changes own JOIN parts USING (part) LEFT JOIN missing.changes USING (part, n)
JOIN placed was ON was.shop = parts.shop AND was.content = before.photo
LEFT JOIN placed now ON now.part = own.part AND now.content = after.photo;

-- Each photo, and each frame that stands for a video.
CREATE TABLE frames AS
WITH shown AS (
    SELECT part, content, count(*) AS gaps, sum(seen.missing_facings) AS missing FROM compare.gap_observations GROUP BY ALL
)
SELECT files.image, status, count, survey.levels AS rows, if(assessed, coalesce(gaps, 0), NULL) AS gaps,
    coalesce(reason, 'not assessed: ' || survey.not_assessed) AS reason,
    if(assessed, coalesce(missing, 0), NULL) AS missing_facings, nullif(array_to_string(survey.flags, '; '), '') AS flags,
    if(count > 0 AND file = files.image, near_copy_of, NULL) AS near_copy_of, -- blank photos look alike, and are no copies
    visits.store, files.aisle, files.bay, visits.date, date_source, fits_pattern, placed.section, counted_facings,
    other.image AS may_overlap, file, cut, 0 AS _part, files.position AS _n, files.visit AS _visit
FROM files JOIN (SELECT DISTINCT visit, store, date FROM parts) visits USING (visit)
LEFT JOIN placed ON placed.position = files.position
LEFT JOIN (SELECT *, survey.not_assessed IS NULL AS assessed FROM fuse.photos) own ON own.part = placed.part AND n = photo
LEFT JOIN shown ON shown.part = own.part AND shown.content = own.content
LEFT JOIN placed other ON other.part = own.part AND other.content = own.may_overlap;

-- A video has what its frames show, each once, and what is true of most of them.
CREATE TABLE photos AS
WITH filmed AS (FROM frames WHERE file != image), shown AS (
    SELECT file, count(DISTINCT facing) AS count FROM detections JOIN filmed ON _photo = filmed._n GROUP BY file
), holes AS (
    SELECT file, count(*) AS gaps, sum(missing_facings) AS missing
    FROM (SELECT DISTINCT file, gap, _part FROM (SELECT _part, _photo, gap FROM gap_sightings) JOIN (SELECT file, _n FROM filmed) ON _photo = _n)
    JOIN gaps USING (_part, gap) GROUP BY file
), videos AS (
    SELECT file, count(*) AS frames, min(_n) AS _n, max(rows) AS rows, min(section) AS section,
        arg_min(status, list_position(['ok', 'duplicate', 'failed'], status)) AS status, 2 * count(gaps) >= count(*) AS assessed,
        sum(counted_facings) AS counted_facings, min(may_overlap) AS may_overlap, mode(reason ORDER BY _n) AS reason,
        if(2 * count(flags) > count(*), mode(flags ORDER BY _n), NULL) AS flags
    FROM filmed GROUP BY file
)
SELECT * EXCLUDE (file, cut), NULL::BIGINT AS frames FROM frames WHERE file = image
UNION ALL BY NAME
SELECT file AS image, videos.* EXCLUDE (file, assessed, reason, flags), if(videos.status = 'ok', coalesce(shown.count, 0), NULL) AS count,
    if(assessed, coalesce(holes.gaps, 0), NULL) AS gaps, if(assessed, coalesce(missing, 0), NULL) AS missing_facings,
    coalesce(if(assessed, NULL, videos.reason), cut) AS reason, nullif(concat_ws('; ', if(cut IS NULL, NULL, 'cut'), videos.flags), '') AS flags,
    store, aisle, bay, date, date_source, fits_pattern, _part, _visit
FROM videos JOIN filmed USING (file, _n) LEFT JOIN shown USING (file) LEFT JOIN holes USING (file);
