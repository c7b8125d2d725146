-- Totals by visit. A facing or a gap counts once in a visit, and what was not measured is null, never 0.

CREATE MACRO empty_share(facings, missing) AS missing / nullif(facings + missing, 0);

-- Sums, which add up over visits too.
CREATE MACRO to_retake(status, flags, gaps) AS status != 'duplicate' AND (flags IS NOT NULL OR gaps IS NULL);
CREATE TABLE sums AS
SELECT * REPLACE (coalesce(gaps, 0) AS gaps, coalesce(missing_facings, 0) AS missing_facings) FROM (
    SELECT _visit AS visit, store, date, count(*) AS photos, count_if(status = 'duplicate') AS duplicates,
        count_if(status = 'failed') AS failed, count(gaps) AS assessed,
        count_if(to_retake(status, flags, gaps)) AS to_retake,
        sum(counted_facings) AS facings, sum(if(gaps IS NULL, 0, counted_facings)) AS assessed_facings,
        count(DISTINCT section) AS sections, count(may_overlap) AS doubtful_links
    FROM photos GROUP BY ALL
) LEFT JOIN (
    SELECT visit, count(*) AS gaps, sum(missing_facings) AS missing_facings FROM compare.gaps JOIN parts USING (part) GROUP BY ALL
) USING (visit);

-- Over the shelves that a visit saw again. Without any, a status that no row has is not 0 but null.
CREATE TABLE compared AS
SELECT visit, facings[2] AS compared_facings, facings_not_seen, facings[2] - facings[1] AS facings_change,
    gaps[2] - gaps[1] AS gaps_change,
    rounded(empty_share(facings[2], missing_facings[2]) - empty_share(facings[1], missing_facings[1]), 10000)
        AS empty_share_change,
    doubtful AS doubtful_comparison,
    coalesce(nullif(COLUMNS('^(newly_empty|still_empty|refilled|not_seen)$'), 0), if(doubtful IS NULL, NULL, 0))
FROM parts JOIN compare.comparison USING (part) FULL JOIN (
    PIVOT (SELECT visit, status FROM compare.changes JOIN parts USING (part))
    ON status IN ('newly_empty', 'still_empty', 'refilled', 'not_seen')
) USING (visit);

-- With under half of the photos assessed, the rest may be just the emptiest shelves.
CREATE MACRO needs_retake(photos, duplicates, assessed) AS 2 * assessed < photos - duplicates OR assessed = 0;

CREATE TABLE visits AS
SELECT store, date, photos, duplicates, failed, assessed, to_retake, facings, if(assessed > 0, gaps, NULL) AS gaps,
    if(assessed > 0, missing_facings, NULL) AS missing_facings,
    if(retake, NULL, empty_share(assessed_facings, missing_facings)) AS _empty_share,
    rounded(_empty_share, 10000) AS empty_share, sections, doubtful_links,
    lag(date) OVER history AS previous_date,
    if(previous_date IS NULL, NULL, lag(photos) OVER history) AS previous_photos, compared.* EXCLUDE (visit), retake,
    visit IN (FROM closing) OR store IS NULL AND visit IN (SELECT origin FROM standing WHERE is_present AND is_most) AS latest,
    0 AS _part, visit AS _n, visit AS _visit
FROM (SELECT *, needs_retake(photos, duplicates, assessed) AS retake FROM sums) LEFT JOIN compared USING (visit)
WINDOW history AS (PARTITION BY store ORDER BY visit);
