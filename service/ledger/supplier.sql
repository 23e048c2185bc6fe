-- Counts by day, arm and item from $since to $until, for one supplier or, if $supplier is null, for all.
-- Impressions and clicks fall on the day of their list, and enrolments on the day that they were logged.
WITH served AS MATERIALIZED (
    SELECT * FROM (
        SELECT
            time, arm, request_id, user_id, reported,
            unnest(items) AS item_id, unnest(suppliers) AS supplier, unnest(groups) AS "group",
            coalesce("offset", 0) + generate_subscripts(items, 1) AS position
        FROM lists
        WHERE time >= $since AND time < $until AND ($supplier IS NULL OR list_contains(suppliers, $supplier))
    )
    WHERE $supplier IS NULL OR supplier = $supplier
),
theirs AS (
    SELECT * FROM feedback
    WHERE $supplier IS NULL OR item_id IN (SELECT item_id FROM served UNION SELECT unnest($items::VARCHAR[]))
),
noticed AS (
    SELECT request_id, user_id, item_id, bool_or(type = 'click') AS clicked
    FROM theirs
    WHERE traced AND NOT late
    GROUP BY ALL
),
events AS (
    SELECT
        time, arm, supplier, "group", item_id, NOT reported OR clicked IS NOT NULL AS shown,
        position <= $top AND "group" != $pinned AS at_top, clicked, false AS enrolled, 0 AS value
    FROM served LEFT JOIN noticed USING (request_id, user_id, item_id)
    UNION ALL
    SELECT time, arm, '', '', item_id, false, false, false, true, coalesce(value, 0)
    FROM theirs
    WHERE type = 'enroll' AND time >= $since AND time < $until
)
SELECT
    floor(time / 86400)::INTEGER AS day,
    arm,
    supplier,
    "group",
    -- As in the ledger's own counts, only an enrolment needs its item when all suppliers are counted.
    if($supplier IS NULL AND NOT enrolled, '', item_id) AS item_id,
    count(*) FILTER (shown) AS impressions,
    count(*) FILTER (shown AND at_top) AS top_impressions,
    count(*) FILTER (clicked) AS clicks,
    count(*) FILTER (enrolled) AS enrolments,
    sum(value)::DOUBLE AS revenue
FROM events
GROUP BY ALL
