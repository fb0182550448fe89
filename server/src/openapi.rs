//! The OpenAPI description. Its schemas come from the types that the service reads and writes.

use ecost_scheduler::Plan;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use crate::answers::{Machines, Models, PredictRequest, Predictions, WhatIf, WhatIfRequest};
use crate::guard::Problem;
use crate::schedule::ScheduleRequest;

pub(crate) fn description() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut api = Api(settings.into_generator());
    let query = |name, required, description| {
        let schema = json!({ "type": "string" });
        json!({ "name": name, "in": "query", "required": required, "description": description, "schema": schema })
    };
    let mut from_query = api.get::<Predictions>("predictFromQuery", "Predict on one machine");
    from_query["parameters"] = json!([
        query("model", true, "A name from /v1/models"),
        query("at", false, "The parameters, as in n=2000,threads=8"),
        query("machine", false, "A name from /v1/machines"),
    ]);
    let predict = api.post::<PredictRequest, Predictions>("predict", "Predict time and memory");
    let what_if = api.post::<WhatIfRequest, WhatIf>("whatIf", "Predict on a changed machine");
    let schedule = api.post::<ScheduleRequest, Plan>("schedule", "Plan a workflow; nothing is run");
    let paths = json!({
        "/v1/health": { "get": api.get::<serde_json::Map<String, Value>>("health", "Check that the service answers") },
        "/v1/models": { "get": api.get::<Models>("listModels", "List the models") },
        "/v1/machines": { "get": api.get::<Machines>("listMachines", "List the machines") },
        "/v1/predict": { "get": from_query, "post": predict },
        "/v1/what-if": { "post": what_if },
        "/v1/schedule": { "post": schedule },
    });
    json!({
        "openapi": "3.1.0",
        "info": { "title": "ecost prediction service", "version": env!("CARGO_PKG_VERSION") },
        "security": [{}, { "token": [] }],
        "paths": paths,
        "components": {
            "schemas": api.0.take_definitions(true),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}

struct Api(SchemaGenerator);

impl Api {
    fn content<T: JsonSchema>(&mut self) -> Value {
        json!({ "application/json": { "schema": self.0.subschema_for::<T>() } })
    }

    fn get<Answer: JsonSchema>(&mut self, id: &str, summary: &str) -> Value {
        let responses = json!({
            "200": { "description": "The answer", "content": self.content::<Answer>() },
            "default": { "description": "A refusal", "content": self.content::<Problem>() },
        });
        json!({ "operationId": id, "summary": summary, "responses": responses })
    }

    fn post<Request: JsonSchema, Answer: JsonSchema>(&mut self, id: &str, summary: &str) -> Value {
        let mut operation = self.get::<Answer>(id, summary);
        operation["requestBody"] =
            json!({ "required": true, "content": self.content::<Request>() });
        operation
    }
}
