-- What became of each row of corrections.csv. A photo goes by the name that it has now.

CREATE TABLE decisions AS
WITH outcomes AS (
    SELECT correction, min(status) AS outcome
    FROM (FROM link.outcomes UNION ALL FROM fuse.outcomes UNION ALL FROM compare.outcomes) GROUP BY correction
), counting AS (
    SELECT content, arg_min((image, store, date, position), position) AS photo FROM placed GROUP BY content
)
SELECT line, coalesce(photo[1], image) AS image, unnest(corners(box)), action, nullif(value, '') AS value,
    coalesce(outcome, 'unfit') AS status,
    CASE WHEN outcome = 'overruled' THEN 'a later correction, or an ignored region, holds there'
        WHEN outcome IS NOT NULL THEN NULL WHEN fault IS NOT NULL THEN fault
        WHEN photo IS NULL THEN 'its photo has failed, or is a duplicate'
        WHEN action IN ('name', 'not_product') THEN 'no facing is found there' WHEN action = 'not_gap' THEN 'no gap is found there'
        WHEN box IS NOT NULL THEN 'its box lies outside the photo'
        WHEN action = 'same_shelves' THEN 'the two photos could not be laid on each other, or are not of one visit or two in a row'
        ELSE 'the two photos are not of one visit or two in a row' END AS reason,
    photo[2] AS store, photo[3] AS date, 0 AS _part, line AS _n
FROM corrections LEFT JOIN outcomes USING (correction) LEFT JOIN counting USING (content);
