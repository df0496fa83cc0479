-- At a small scale, nothing passes the filters of some queries, and an empty answer shows little.
-- These changes give each of them rows.

-- q8, q24, q54: customers who live near the store.
UPDATE store SET s_zip = '24128', s_market_id = 8;
UPDATE customer_address SET ca_zip = s_zip, ca_county = s_county, ca_state = s_state
FROM store WHERE ca_address_sk % 5 = 0;
UPDATE item SET i_category = 'Women', i_class = 'maternity', i_color = 'peach'
WHERE i_item_sk % 20 = 0;

-- q10
UPDATE customer_address SET ca_county = 'Rush County' WHERE ca_address_sk % 5 = 1;

-- q25, q29: items returned to a store and then bought from the catalog.
INSERT INTO catalog_sales (cs_bill_customer_sk, cs_item_sk, cs_sold_date_sk, cs_quantity, cs_net_profit)
SELECT sr_customer_sk, sr_item_sk, sr_returned_date_sk, sr_return_quantity, sr_fee
FROM store_returns WHERE sr_ticket_number % 5 = 0;

-- q37, q64, q82
UPDATE item SET i_current_price = 70, i_color = 'purple',
                i_manufact_id = CASE WHEN i_item_sk % 20 = 1 THEN 677 ELSE 129 END
WHERE i_item_sk % 10 = 1;

-- q41
UPDATE item SET i_category = 'Women', i_color = 'powder', i_units = 'Ounce', i_size = 'medium',
                i_manufact_id = 740
WHERE i_item_sk % 50 = 2;

-- q44: a second store.
CREATE TEMPORARY TABLE branch AS TABLE store;
UPDATE branch SET s_store_sk = 4, s_store_id = 'BRANCH';
INSERT INTO store TABLE branch;
UPDATE store_sales SET ss_store_sk = 4 WHERE ss_ticket_number % 4 = 0;

-- q58: items that sell equally in all three channels.
CREATE TEMPORARY TABLE week AS
SELECT ss_item_sk, ss_sold_date_sk, ss_ext_sales_price
FROM store_sales JOIN date_dim ON d_date_sk = ss_sold_date_sk WHERE d_year = 2000 AND d_moy = 1;
INSERT INTO catalog_sales (cs_item_sk, cs_sold_date_sk, cs_ext_sales_price) TABLE week;
INSERT INTO web_sales (ws_item_sk, ws_sold_date_sk, ws_ext_sales_price) TABLE week;

-- q83: items returned through all three channels in one week.
CREATE TEMPORARY TABLE returned AS
SELECT sr_item_sk, sr_returned_date_sk, sr_return_quantity
FROM store_returns JOIN date_dim ON d_date_sk = sr_returned_date_sk WHERE d_year = 2000 AND d_moy = 9;
INSERT INTO catalog_returns (cr_item_sk, cr_returned_date_sk, cr_return_quantity) TABLE returned;
INSERT INTO web_returns (wr_item_sk, wr_returned_date_sk, wr_return_quantity) TABLE returned;

-- q85, q91
UPDATE customer_demographics SET cd_marital_status = 'M', cd_education_status = 'Advanced Degree'
WHERE cd_demo_sk % 9 = 0;
UPDATE web_returns SET wr_returning_cdemo_sk = wr_refunded_cdemo_sk;
UPDATE customer_address SET ca_state = 'OH', ca_gmt_offset = -7 WHERE ca_address_sk % 5 = 2;
UPDATE web_sales SET ws_sales_price = 120, ws_net_profit = 150 WHERE ws_order_number % 5 = 0;
UPDATE customer_demographics SET cd_marital_status = 'M', cd_education_status = 'Unknown'
WHERE cd_demo_sk % 9 = 1;

-- q93
UPDATE reason SET r_reason_desc = 'reason 28' WHERE r_reason_sk = 2;

-- q16, q94, q95: orders that are shipped from several warehouses.
UPDATE customer_address SET ca_state = (ARRAY['GA', 'IL'])[ca_address_sk % 5 - 2]
WHERE ca_address_sk % 5 > 2;
UPDATE catalog_sales SET cs_warehouse_sk = 2 WHERE cs_item_sk % 3 = 0;
UPDATE web_sales SET ws_warehouse_sk = 2 WHERE ws_item_sk % 3 = 0;
UPDATE web_site SET web_company_name = 'pri';

-- q32, q92
UPDATE item SET i_manufact_id = CASE WHEN i_item_sk % 20 = 3 THEN 977 ELSE 350 END
WHERE i_item_sk % 10 = 3;

-- q49
UPDATE web_returns SET wr_return_amt = wr_return_amt + 10000 WHERE wr_order_number % 2 = 0;

-- q88, q90, q96
UPDATE store SET s_store_name = 'ese';
UPDATE web_page SET wp_char_count = 5100;
