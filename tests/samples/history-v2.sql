BEGIN TRANSACTION;
CREATE TABLE attempts (
        run TEXT, attempt TEXT, workflow TEXT, task TEXT, resource TEXT, host TEXT, job TEXT,
        partition TEXT, verdict TEXT, flag TEXT, cores INTEGER, submitted REAL, start REAL, wait REAL,
        requested_seconds REAL, predicted_seconds REAL, predicted_low REAL, predicted_high REAL,
        predicted_bytes REAL, seconds REAL, cpu_seconds REAL, runnable_seconds REAL,
        peak_bytes INTEGER, read_bytes INTEGER, written_bytes INTEGER,
        family TEXT, member TEXT, base_seconds REAL, requested_bytes INTEGER, checkpointed INTEGER, program TEXT, model TEXT, PRIMARY KEY (run, attempt));
INSERT INTO "attempts" VALUES('1733de43','1-1','/home/user/flow/w.toml','solve','local','node1',NULL,NULL,'succeeded','less work than modelled',1,1.79873314829176783559e+09,1.79873314830573463444e+09,NULL,NULL,5.0,4.24927830914689863561e+00,6.08853408311151422793e+00,5000000.0,1.003634354,2.31799999999999974814e-03,0.0,8765440,0,0,'','3d0392053cca651a45e1d75353c2e684',5.0,5000000,0,'a7842107726e0c37ad99f4eb4cb226fd','{"program":"a7842107726e0c37ad99f4eb4cb226fd","path":"/home/user/flow/m.json","measurements":["c1585d68","c806c802","20213ce4","2e0e9fda","4a4a68f4","7c739a17"],"machine":"epyc-7763","partition":null,"at":{"n":5}}');
CREATE TABLE coverage (
        run TEXT, attempt TEXT, whole INTEGER NOT NULL, PRIMARY KEY (run, attempt));
INSERT INTO "coverage" VALUES('1733de43','1-1',1);
CREATE TABLE samples (
        run TEXT, attempt TEXT, seconds REAL, cpu_seconds REAL, peak_bytes INTEGER,
        read_bytes INTEGER, written_bytes INTEGER, PRIMARY KEY (run, attempt, seconds));
INSERT INTO "samples" VALUES('1733de43','1-1',0.536476693,0.0,1843200,0,0);
CREATE INDEX by_workflow ON attempts (workflow, submitted);
CREATE INDEX by_program ON attempts (program, submitted);
COMMIT;
PRAGMA user_version = 2;
