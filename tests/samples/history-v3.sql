BEGIN TRANSACTION;
CREATE TABLE attempts (
        run TEXT, attempt TEXT, workflow TEXT, task TEXT, resource TEXT, host TEXT, job TEXT,
        partition TEXT, verdict TEXT, flag TEXT, cores INTEGER, submitted REAL, start REAL, wait REAL,
        requested_seconds REAL, predicted_seconds REAL, predicted_low REAL, predicted_high REAL,
        predicted_bytes REAL, seconds REAL, cpu_seconds REAL, runnable_seconds REAL,
        peak_bytes INTEGER, read_bytes INTEGER, written_bytes INTEGER,
        family TEXT, member TEXT, base_seconds REAL, requested_bytes INTEGER, checkpointed INTEGER, program TEXT, model TEXT, PRIMARY KEY (run, attempt));
INSERT INTO "attempts" VALUES('628366e8','1-1','/home/user/flow/w.toml','integrate:part=1','local','node1',NULL,NULL,'succeeded',NULL,1,1.79876514916800832747e+09,1798765149.176,NULL,NULL,NULL,NULL,NULL,NULL,1.599755657,1.53668,1.599755657,12566528,3186688,4096,'1607e73a4cbdc6be8813561698e17f34','505a411570cfe98d8c84fdebe030bcc9',NULL,NULL,0,NULL,NULL);
CREATE TABLE coverage (
        run TEXT, attempt TEXT, whole INTEGER NOT NULL, PRIMARY KEY (run, attempt));
INSERT INTO "coverage" VALUES('628366e8','1-1',1);
CREATE TABLE samples (
        run TEXT, attempt TEXT, seconds REAL, cpu_seconds REAL, peak_bytes INTEGER,
        read_bytes INTEGER, written_bytes INTEGER, runnable_seconds REAL, queued_seconds REAL, blocked_seconds REAL, transferred_bytes INTEGER, memory_pressure_seconds REAL, host_busy_seconds REAL, PRIMARY KEY (run, attempt, seconds));
INSERT INTO "samples" VALUES('628366e8','1-1',0.518038871,0.48,6991872,3186688,0,0.518038871,0.027575506,0.0,12684,0.0,2.81578759762376229502e-01);
INSERT INTO "samples" VALUES('628366e8','1-1',1.119352928,1.06,6991872,3186688,0,1.119352928,4.71341919999999914292e-02,0.0,12684,0.0,6.01951003245982829703e-01);
INSERT INTO "samples" VALUES('628366e8','1-1',1.599755657,1.53668,12566528,3186688,4096,1.599755657,0.058284163,0.0,12684,0.0,8.62169148120982775651e-01);
CREATE TABLE traces (
        run TEXT, attempt TEXT, step TEXT, host TEXT, cores INTEGER, command TEXT,
        input_bytes INTEGER, seconds REAL, flag TEXT, session TEXT, PRIMARY KEY (run, attempt));
INSERT INTO "traces" VALUES('628366e8','1-1','d600eaa6d48e53235061aebb982dcb59','node1',1,'ad537d766ad7ae2e58f20907e5de3df7',0,0.0,NULL,'628366e8-1');
CREATE INDEX by_workflow ON attempts (workflow, submitted);
CREATE INDEX by_program ON attempts (program, submitted);
CREATE INDEX by_step ON traces (step);
COMMIT;
PRAGMA user_version = 3;
